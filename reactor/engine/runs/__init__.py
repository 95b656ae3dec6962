"""Runs, from the guards to their result. `manager.py` alone changes a run."""
