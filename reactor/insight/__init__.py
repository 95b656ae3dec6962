"""What a rule would do, and why it did what it did."""
