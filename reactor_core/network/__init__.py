"""Lists of hosts that an agent may reach, and the proxy that holds its commands to them."""

from reactor_core.network.hosts import HostPattern, Network, NetworkKey, describe_network

__all__ = ["HostPattern", "Network", "NetworkKey", "describe_network"]
