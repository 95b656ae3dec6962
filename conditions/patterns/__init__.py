"""What turns matches over time into firings: edge, for, count and silence."""
