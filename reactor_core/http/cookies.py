"""The cookies of one chain of redirects."""

from collections.abc import Mapping

import httpx

from reactor_core.http.address import Address
from reactor_core.http.reply import Reply


class RedirectCookies:
    """Gives each cookie back only where its domain, path and `Secure` allow."""

    def __init__(self) -> None:
        self._jar = httpx.Cookies()

    def keep(self, address: Address, reply: Reply) -> None:
        lines = reply.headers.get("set-cookie", "").split("\n")
        headers = [(b"set-cookie", line.encode()) for line in lines]
        request = httpx.Request("GET", address.url)
        self._jar.extract_cookies(httpx.Response(reply.status, headers=headers, request=request))

    def added_to(self, headers: Mapping[str, str], address: Address) -> Mapping[str, str]:
        """A cookie from the server replaces one of the same name in `headers`."""
        if not (received := httpx.Request("GET", address.url, cookies=self._jar).headers.get("cookie")):
            return headers
        others = {name: value for name, value in headers.items() if name.lower() != "cookie"}
        own = (pair.strip() for name in headers.keys() - others.keys() for pair in headers[name].split(";"))
        names = {pair.partition("=")[0] for pair in received.split("; ")}
        kept = [pair for pair in own if pair and pair.partition("=")[0] not in names]
        return {**others, "cookie": "; ".join([*kept, received])}
