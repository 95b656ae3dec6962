"""DeepSeek Harness (DSH) as a back end. Importing this is quick, and needs no extra."""

from executor.agents.dsh.backend import DshBackend

__all__ = ["DshBackend"]
