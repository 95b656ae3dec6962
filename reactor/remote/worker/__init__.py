"""A remote worker's side of a run."""
