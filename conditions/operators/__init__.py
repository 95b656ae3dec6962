"""The operators of conditions."""
