"""Reactor inside DeepSeek Harness: the plugin, its set-up, and what it asks of the daemon."""
