"""Watching real processes."""

import psutil


def working_in(folder):
    """The living processes whose current folder is this one. Unlike an id, that crosses namespaces."""
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


def sleepers_in(folder):
    return [process for process in working_in(folder) if process.as_dict(["name"])["name"] == "sleep"]
