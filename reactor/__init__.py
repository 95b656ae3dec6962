"""Reactor: events in, guarded and verified work out."""
