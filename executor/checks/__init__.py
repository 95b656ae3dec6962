"""Hard checks of a run's result, one file per kind."""
