"""What a sandboxed command may access, and the operating system features that enforce it."""

from reactor_core.sandbox.policy import Sandbox

__all__ = ["Sandbox"]
