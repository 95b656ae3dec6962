"""The SQLite database. No other package holds SQL."""
