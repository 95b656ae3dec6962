"""How each peer is installed, set up and started."""
