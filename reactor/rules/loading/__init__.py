"""Reads rule files into rules, and reports each mistake with its line."""
