"""Which URLs an agent's rule may use without the owner's confirmation."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import urlsplit

from reactor_core.templates.parsing import is_plain

_WRITTEN_OUT = re.compile(r"\s*https?://[^/?#{}\\\s]+(?=[/?#]|\s*$)", re.IGNORECASE)
_METADATA_HOSTS = ("metadata", "metadata.google.internal", "100.100.100.200", "fd00:ec2::254")
# Apprise also writes to the desktop and the system log, and some of its options read local files.
_MESSAGE_URL = re.compile(
    r"(?:(?:ntfy|json|form|xml|gotify|matrix|mmost|bark|mailto|rocket|signal)s?|tgram|slack|discord|gchat"
    r"|pover|pbul|zulip|feishu|lark|dingtalk|wecombot|schan|workflows?)://[^\s,?;]+"
    r"(?:\?(?:(?:to|from|priority|tags|format|mode|sound|topic)=[\w@.%+-]*&?)*)?",
    re.IGNORECASE,
)


def web_problem(url: str, own_port: int | None) -> str | None:
    """The need that a request to this URL makes, if any."""
    written = _WRITTEN_OUT.match(url)
    if written is None or "as_url" in url:
        return "a URL whose address is not written out"
    return _host_problem(written[0].strip(), own_port)


def message_problem(url: str, own_port: int | None) -> str | None:
    """The need that a `notify` to this address makes, if any."""
    if not is_plain(url) or url.count("://") != 1:
        return "a notify address that is not one URL, written out"
    if not _MESSAGE_URL.fullmatch(url):
        return f"a {url.partition('://')[0][:40]}:// notify address that may reach this machine's own things"
    return _host_problem(url, own_port) if url.lower().startswith(("json", "form", "xml")) else None


def _host_problem(url: str, own_port: int | None) -> str | None:
    try:
        parts = urlsplit(url)
        name, port = (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return "a URL whose address cannot be read"
    if port is not None and port == own_port:
        return f"a request to port {port}, which is Reactor's own"
    if name in _METADATA_HOSTS or _is_link_local(name):
        return f"a request to {name}, where clouds hand out credentials"
    return None


def _is_link_local(name: str) -> bool:
    with suppress(OSError, ValueError):  # inet_aton also reads the decimal and hexadecimal spellings
        return IPv4Address(socket.inet_aton(name)).is_link_local
    with suppress(ValueError):
        address = IPv6Address(name)
        return (address.ipv4_mapped or address).is_link_local
    return False
