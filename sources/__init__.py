"""Sources turn the outside world into readings, one file per kind."""
