"""Reactor: events in, guarded and verified work out."""

__version__ = "0.1.0"
