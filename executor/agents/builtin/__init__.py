"""Reactor's own agent. Importing this is quick: pydantic-ai and a provider's SDK load on first use."""

from executor.agents.builtin.backend import BuiltinBackend

__all__ = ["BuiltinBackend"]
