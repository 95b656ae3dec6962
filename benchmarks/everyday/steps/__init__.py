"""The kinds of step. Each module adds its own to `STEPS`."""

from benchmarks.everyday.steps import commands, edits, events, machine
from benchmarks.everyday.steps.base import STEPS, Turn

__all__ = ["STEPS", "Turn", "commands", "edits", "events", "machine"]
