"""Requests with a total time-out, and redirects that give nothing away."""

import asyncio
import time
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

import anyio

from reactor_core.clock import format_duration
from reactor_core.errors import Repairable, Transient
from reactor_core.http.reply import Listener, Reply
from reactor_core.limits import Limits

if TYPE_CHECKING:
    from reactor_core.http.address import Address
    from reactor_core.http.wire import Wire

_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MOST_REDIRECTS = 10
_READING_METHODS = ("GET", "HEAD")


class HttpClient:
    """Keeps connections, and no cookies. Its errors name a URL's host and port only."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._wire: Wire | None = None
        self._warming = anyio.Lock()

    async def warm(self) -> None:
        """Loads the libraries and certificates, off the event loop, before the first request needs them."""
        await self._ready_wire()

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
        wire = self._wire or await self._ready_wire()
        address = wire.address(url)
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                return await _follow(wire, method.upper(), address, headers, body, started, listener)
        except TimeoutError:
            raise Transient(f"{address.name} timed out after {format_duration(timeout)}") from None

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()

    async def _ready_wire(self) -> "Wire":
        async with self._warming:
            if self._wire is None:
                self._wire = await anyio.to_thread.run_sync(self._build_wire)
            return self._wire

    def _build_wire(self) -> "Wire":
        from reactor_core.http.wire import Wire

        return Wire(self._limits.body_size)


async def _follow(
    wire: "Wire",
    method: str,
    first: "Address",
    headers: Mapping[str, str],
    body: bytes | None,
    started: float,
    listener: Listener | None,
) -> Reply:
    address = first
    for _ in range(_MOST_REDIRECTS + 1):
        reply = await wire.exchange(method, address, headers, body, started, listener)
        if reply.status not in _REDIRECTS or "location" not in reply.headers:
            return reply
        target = address.redirected(reply.headers["location"])
        sends = method not in _READING_METHODS or bool(body)
        if reply.status == 303 and method != "HEAD":
            # "See other" says that the request was handled, and where its result is.
            method, body = "GET", None
            headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        elif sends and (reply.status in (301, 302) or not address.vouches_for(target)):
            raise Repairable(
                f"{address.name} redirected the {method} ({reply.status}) to {target.name}, so it may not "
                "have been handled; put the final address in the rule's url"
            )
        if not address.vouches_for(target):
            headers = {}
        address = target
    raise Repairable(f"{first.name} redirected more than {_MOST_REDIRECTS} times; check the url")
