"""Reactor inside another Python program. Users import these names from `reactor`."""
