"""The types and services that sources, conditions, the executor and the daemon share."""
