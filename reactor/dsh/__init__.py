"""Reactor inside DeepSeek Harness (DSH): the plugin, its set-up, and the messages that it delivers."""
