"""The folder in which an attempt works."""
