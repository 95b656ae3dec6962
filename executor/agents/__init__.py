"""Agent back ends."""
