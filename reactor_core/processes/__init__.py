"""Starts and ends child processes. Every program that Reactor runs is started through `Processes`."""

from reactor_core.processes.runner import Completed, Processes, TimedOut, WatchedCommand
from reactor_core.processes.streams import StreamingChild

__all__ = ["Completed", "Processes", "StreamingChild", "TimedOut", "WatchedCommand"]
