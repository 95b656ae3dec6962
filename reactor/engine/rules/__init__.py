"""The rules that the daemon serves: their registry, the stored ones, and reloading of files."""
