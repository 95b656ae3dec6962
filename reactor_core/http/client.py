"""Makes requests with a total time-out, and follows redirects without leaking credentials."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

import anyio

from reactor_core.clock import format_duration
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http.reply import Listener, Reply
from reactor_core.limits import Limits
from reactor_core.timeouts import Timeout

if TYPE_CHECKING:
    from reactor_core.http.address import Address
    from reactor_core.http.transport import Transport

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MAX_REDIRECTS = 10
_READING_METHODS = ("GET", "HEAD")


class HttpClient:
    """Reuses connections, and keeps cookies only through redirects. Its errors show no path of a URL."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._transport: Transport | None = None
        self._warming = anyio.Lock()

    async def warm(self) -> None:
        """Loads the libraries and certificates, off the event loop, before the first request needs them."""
        with suppress(Failure):  # That request meets it again, and reports it.
            await self._ready_transport()

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] = MappingProxyType({}),
        body: bytes | None = None,
        timeout: float,
        listener: Listener | None = None,
    ) -> Reply:
        """Any status is a reply. The time-out covers all: connecting, redirects and the whole body."""
        transport = self._transport or await self._ready_transport()
        address = transport.address(url)
        started = time.monotonic()
        try:
            async with Timeout(timeout):
                return await _follow_redirects(
                    transport, method.upper(), address, headers, body, started, listener
                )
        except TimeoutError:
            raise Transient(f"{address.name} timed out after {format_duration(timeout)}") from None

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()

    async def _ready_transport(self) -> "Transport":
        async with self._warming:
            if self._transport is None:
                self._transport = await anyio.to_thread.run_sync(self._build_transport)
            return self._transport

    def _build_transport(self) -> "Transport":
        from reactor_core.http.transport import Transport

        return Transport(self._limits.body_size)


async def _follow_redirects(
    transport: "Transport",
    method: str,
    first: "Address",
    headers: Mapping[str, str],
    body: bytes | None,
    started: float,
    listener: Listener | None,
) -> Reply:
    address, cookies = first, None
    for _ in range(_MAX_REDIRECTS + 1):
        sent = cookies.added_to(headers, address) if cookies else headers
        reply = await transport.exchange(method, address, sent, body, started, listener)
        if reply.status not in _REDIRECTS or "location" not in reply.headers:
            return reply if address is first else replace(reply, redirected_to=address.text)
        if "set-cookie" in reply.headers:
            from reactor_core.http.cookies import RedirectCookies

            cookies = cookies or RedirectCookies()
            cookies.keep(address, reply)
        target = address.redirected(reply.headers["location"])
        sends = method not in _READING_METHODS or bool(body)
        if reply.status == 303 and method != "HEAD":
            # "See other" says that the request was handled, and where its result is.
            method, body = "GET", None
            headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        elif sends and (reply.status in (301, 302) or not address.may_share_with(target)):
            raise Repairable(
                f"{address.name} redirected the {method} ({reply.status}) to {target.name}, so it may not "
                "have been handled; put the final address in the rule's url"
            )
        if not address.may_share_with(target):
            headers = {}
        address = target
    raise Repairable(f"{first.name} redirected more than {_MAX_REDIRECTS} times; check the url")
