"""Watching real processes."""

import psutil


def working_in(folder):
    """The living processes whose current folder is this one. Unlike an id, that crosses namespaces."""
    processes = psutil.process_iter(["cwd", "name"])  # It skips a process that ends while it is read.
    return [process for process in processes if process.info["cwd"] == str(folder)]


def sleepers_in(folder):
    return [process for process in working_in(folder) if process.info["name"] == "sleep"]
