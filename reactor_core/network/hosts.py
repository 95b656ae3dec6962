"""The `network` key: true, false or a list of hosts."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from reactor_core.errors import InvalidInput

Network = bool | tuple[str, ...]
"""All of the network, none of it, or the entries of a list that is not empty."""

_WEB_PORTS = (80, 443)
_ENTRY = re.compile(r"(?P<wildcard>\*\.)?(?P<host>\[[^]]+\]|[^:/@*\s]+)(?::(?P<port>[0-9]{1,5}))?")
# The last label is no number: resolvers read `127.1` and `0x7f.1` as addresses.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!0x[0-9a-f]*\Z|[0-9]+\Z)[a-z0-9_-]{1,63}")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    """None for a name."""
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def normal_host(host: str) -> str | None:
    """The one spelling of a name or an address. None if it is neither."""
    if address := as_address(host.removeprefix("[").removesuffix("]")):
        return str(address)
    with suppress(UnicodeError):
        if _NAME.fullmatch(name := host.lower().removesuffix(".").encode("idna").decode()):
            return name
    return None


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True, slots=True)
class HostPattern:
    """One entry of a list. Without a port, it stands for ports 80 and 443."""

    host: str
    port: int | None = None
    wildcard: bool = False
    """It stands for the names below `host`, and not for `host` itself."""

    @classmethod
    def parse(cls, entry: str) -> "HostPattern":
        if "{{" in entry:
            raise InvalidInput("this key takes no template; write the host out")
        found = _ENTRY.fullmatch(entry)
        if found and (host := normal_host(found["host"])):
            port, wildcard = int(found["port"]) if found["port"] else None, bool(found["wildcard"])
            if (port is None or 0 < port < 65536) and not (wildcard and as_address(host)):
                return cls(host, port, wildcard)
        raise InvalidInput(
            f'"{entry}" is not a host; write it like pypi.org, "*.github.com" or localhost:8080, '
            "with no scheme or path, or write `network: true` for all hosts"
        )

    @property
    def is_loopback(self) -> bool:
        """Whether a sandbox has a host of its own by this name."""
        return self.host in _LOOPBACK and not self.wildcard

    @property
    def ports(self) -> tuple[int, ...]:
        return _WEB_PORTS if self.port is None else (self.port,)

    def matches(self, host: str, port: int) -> bool:
        if port not in self.ports:
            return False
        if self.wildcard:
            return host.endswith(f".{self.host}")
        return host in _LOOPBACK if self.is_loopback else host == self.host


def _parse_network(written: object) -> Network:
    if isinstance(written, str):
        written = _SWITCHES.get(written.strip().lower(), [written])
    if isinstance(written, bool):
        return written
    if not isinstance(written, list | tuple):
        raise InvalidInput('write true, false or a list of hosts, such as [pypi.org, "*.github.com"]')
    entries = tuple(dict.fromkeys(str(entry).strip() for entry in written))
    for entry in entries:
        HostPattern.parse(entry)
    return entries or False


NetworkKey = Annotated[
    Network,
    PlainValidator(_parse_network),
    PlainSerializer(lambda network: network),
    WithJsonSchema({"type": ["boolean", "string", "array"], "items": {"type": "string"}}),
]


def describe_network(network: Network) -> str:
    """The access in plain words, to follow a command or an agent."""
    if isinstance(network, tuple):
        return f"with the network for {', '.join(network)} only"
    return "with the network" if network else "without the network"
