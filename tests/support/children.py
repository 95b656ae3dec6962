"""Watching real processes."""

import asyncio
import time

import psutil


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return result


def working_in(folder):
    """The living processes whose current folder is this one. Unlike an id, that crosses namespaces."""
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


def sleepers_in(folder):
    return [process for process in working_in(folder) if process.as_dict(["name"])["name"] == "sleep"]
