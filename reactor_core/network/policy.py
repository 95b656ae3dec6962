"""Decides whether an agent may connect to a host, and at which addresses."""

import asyncio
import socket
from collections.abc import Callable, Collection
from ipaddress import IPv4Address, IPv6Address, ip_address

from reactor_core.errors import Repairable
from reactor_core.network.hosts import HostPattern, Network, as_address, authority, normal_host

_Address = IPv4Address | IPv6Address
# Those of most clouds are link-local. These are the others.
_METADATA_SERVICES = frozenset(map(ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254")))


class HostRefused(Repairable):
    """A connection that the policy does not allow. Nothing was sent to the host."""

    def __init__(self, host: str, port: int, reason: str) -> None:
        self.target = authority(host, port)
        super().__init__(f"refused a connection to {self.target}: {reason}")


OnRefusal = Callable[[HostRefused], None]


class HostPolicy:
    """The hosts of one `network` key. `own_ports` are those where Reactor listens on this machine."""

    def __init__(self, network: Network, own_ports: Collection[int] = ()) -> None:
        self._allows_all = network is True
        self._patterns = [*map(HostPattern.parse, network)] if isinstance(network, tuple) else []
        self._own_ports = own_ports

    def lists(self, host: str, port: int) -> bool:
        return self._allows_all or bool(self._matching(normal_host(host) or "", port))

    def check_name(self, written: str, port: int) -> str:
        """Returns the host's normal spelling. It looks nothing up, since a look-up can carry data out."""
        host = normal_host(written)
        if host is None or not self.lists(host, port):
            raise HostRefused(host or ascii(written[:100]), port, "it is not in the rule's `network` list")
        if address := as_address(host):
            self._check_address(host, port, address)
        return host

    async def resolve(self, written: str, port: int) -> list[str]:
        """The addresses to connect to. A second look-up could give others, so the caller makes none."""
        host = self.check_name(written, port)
        if any(pattern.is_loopback for pattern in self._matching(host, port)):
            host = "localhost" if host == "127.0.0.1" else host  # The server may listen on ::1 alone.
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [*filter(None, dict.fromkeys(as_address(str(entry[4][0])) for entry in found))]
        for address in addresses:
            self._check_address(host, port, address)
        return [*map(str, addresses)]

    def _matching(self, host: str, port: int) -> list[HostPattern]:
        return [pattern for pattern in self._patterns if pattern.matches(host, port)]

    def _check_address(self, host: str, port: int, address: _Address) -> None:
        if port in self._own_ports and _is_this_machine(address):
            raise HostRefused(host, port, "that is Reactor's own API")
        if self._matching(str(address), port):
            return
        if address.is_link_local or address in _METADATA_SERVICES:
            place = "where a cloud may hand out credentials"
        elif self._allows_all or address.is_global:
            return
        elif address.is_loopback or address.is_unspecified:
            place = "which is this machine"
        elif all(pattern.wildcard for pattern in self._matching(host, port)):
            raise HostRefused(
                host, port, f"it has the private address {address}; if that is meant, list its whole name"
            )
        else:
            return
        entry = authority(str(address), port)
        raise HostRefused(host, port, f"it leads to {address}, {place}; if that is meant, list {entry} too")


def _is_this_machine(address: _Address) -> bool:
    """Only an address of this machine can be bound."""
    try:
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return address.is_loopback
    return True
