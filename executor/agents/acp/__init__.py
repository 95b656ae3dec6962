"""Any agent that speaks the Agent Client Protocol (ACP). Importing this is quick, and needs no extra."""

from executor.agents.acp.backend import AcpBackend

__all__ = ["AcpBackend"]
