"""A checked URL, and the proxy that the environment sets for it."""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from reactor_core.errors import Repairable

_PORTS = {"http": 80, "https": 443}
# httpx percent-encodes what no host may hold, and would go on to look that up.
_HOST = re.compile(rb"[\w.-]+|.*:.*")


@dataclass(frozen=True, slots=True)
class Address:
    """A valid http or https URL, with its credentials kept apart."""

    url: httpx.URL
    """Without the user name and password."""
    name: str
    """Scheme, host and port: all that a message may show, since a path or query can be a secret."""
    authorization: str | None
    text: str
    """`url`, percent-encoded."""

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            url = httpx.URL(text)
            valid = url.scheme in _PORTS and _HOST.fullmatch(url.raw_host) and 0 < _port(url) < 65536
        except (httpx.InvalidURL, ValueError):
            valid = False
        if not valid:
            raise Repairable("the URL is not valid; write it like https://example.com/path")
        authorization = None
        if url.userinfo:
            authorization = f"Basic {b64encode(f'{url.username}:{url.password}'.encode()).decode()}"
            url = url.copy_with(userinfo=b"")
        return cls(url, f"{url.scheme}://{url.netloc.decode()}", authorization, str(url))

    def redirected(self, location: str) -> "Address":
        try:
            target = Address.parse(str(self.url.join(location)))
        except (Repairable, httpx.InvalidURL, ValueError):
            raise Repairable(f"{self.name} redirected to something that is no http(s) URL") from None
        if self.url.scheme == "https" and target.url.scheme == "http":
            raise Repairable(
                f"{self.name} redirected to {target.name}, which is not encrypted; "
                "if that is fine, put the final address in the rule's url"
            )
        return replace(target, authorization=self.authorization) if self.may_share_with(target) else target

    def may_share_with(self, other: "Address") -> bool:
        """Whether what was meant for this address may go to the other: the same origin, or its https."""
        upgraded = (_port(self.url), other.url.scheme, _port(other.url)) == (80, "https", 443)
        return self.name == other.name or (upgraded and self.url.host == other.url.host)

    def proxy(self, settings: Mapping[str, str]) -> str | None:
        """`settings` holds the *_PROXY variables, by their first word in lower case."""
        proxy = settings.get(self.url.scheme) or settings.get("all")
        if not proxy or self._is_direct(settings):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _is_direct(self, settings: Mapping[str, str]) -> bool:
        host = self.url.host
        if f".{host}".rstrip(".").endswith(".localhost"):
            return True
        with suppress(ValueError):
            number = ip_address(host)
            if number.is_loopback or number.is_unspecified:
                return True
            for entry in settings.get("no", "").split(","):
                with suppress(ValueError):
                    if number in ip_network(entry.strip(), strict=False):
                        return True
        return bool(proxy_bypass_environment(f"{host}:{_port(self.url)}", settings))


def _port(url: httpx.URL) -> int:
    return _PORTS[url.scheme] if url.port is None else url.port
