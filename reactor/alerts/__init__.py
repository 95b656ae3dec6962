"""Notices that the daemon sends to its owner, and the counts behind its metrics."""
