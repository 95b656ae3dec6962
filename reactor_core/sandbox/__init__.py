"""What a confined command may touch, and the system facilities that hold it to that."""

from reactor_core.sandbox.policy import Sandbox

__all__ = ["Sandbox"]
