"""Fixed actions, one file per kind."""
