"""The running daemon: from readings, through decisions, to recorded runs."""
