"""The steps of one attempt at a run."""
