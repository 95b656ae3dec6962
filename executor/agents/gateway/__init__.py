"""A loopback server through which another program's model requests are metered."""

from executor.agents.gateway.apis import Api
from executor.agents.gateway.server import Gateway, open_gateway

__all__ = ["Api", "Gateway", "open_gateway"]
