"""The daemon's side of runs on remote workers."""
