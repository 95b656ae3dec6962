"""Sends one request and reads its reply. It uses aiohttp's client, which takes far less time than httpx's."""

import os
import re
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.request import getproxies_environment
from weakref import WeakSet

import aiohttp
import anyio.lowlevel
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from yarl import URL

from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http.address import Address
from reactor_core.http.failures import ConnectFailed, TlsRefused, failure_for_status
from reactor_core.http.reply import Listener, Reply

_DEFAULT_HEADERS = {"user-agent": "reactor", "accept": "*/*", "accept-encoding": "gzip"}
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Under the five seconds after which many servers close an idle connection.
_KEEP_ALIVE = 4.0
_MAX_HEADER_SIZE = 65536
_INFLATE_STEP = 1 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_connection_was_reused = ContextVar("connection_was_reused", default=False)


class _Connector(aiohttp.TCPConnector):
    """Tells the requesting task whether its connection has served before."""

    def __init__(self, certificates: ssl.SSLContext, resolver: AbstractResolver | None) -> None:
        super().__init__(ssl=certificates, limit=0, keepalive_timeout=_KEEP_ALIVE, resolver=resolver)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **keywords: Any) -> Connection:
        _connection_was_reused.set(False)
        connection = await super().connect(*arguments, **keywords)
        if connection.protocol in self._used:
            _connection_was_reused.set(True)
        else:
            self._used.add(connection.protocol)
        return connection


@lru_cache(1)
def _certificates(*_settings: str | None) -> ssl.SSLContext:
    """Loading them is slow, and each `fetch_page` has a transport of its own."""
    return httpx.create_ssl_context()


class Transport:
    """The connection pool. It limits the size of replies and follows no redirect."""

    def __init__(self, body_size: int, resolver: AbstractResolver | None = None) -> None:
        self._resolver = resolver
        self.address = lru_cache(1024)(Address.parse)
        self._body_size = body_size
        self._proxies = getproxies_environment()
        self._session: aiohttp.ClientSession | None = None
        self._proxy_for = lru_cache(1024)(self._choose_proxy)
        try:
            self._certificates = _certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))
        except OSError as error:
            raise Repairable(f"cannot load certificates: {error.strerror}; check SSL_CERT_FILE") from None

    async def exchange(
        self,
        method: str,
        address: Address,
        headers: Mapping[str, str],
        body: bytes | None,
        started: float,
        listener: Listener | None,
    ) -> Reply:
        fields = _request_headers(address, headers)
        try:
            try:
                response = await self._send(method, address, fields, body)
            except aiohttp.ClientConnectionError:
                # The server may have closed an idle connection just as it was taken. aiohttp then sends
                # a GET again by itself; a POST is as safe to repeat if it has a key.
                if not (_connection_was_reused.get() and "idempotency-key" in fields):
                    raise
                response = await self._send(method, address, fields, body)
            async with response:
                received = _reply_headers(response)
                content = await self._read(response, received, address, listener)
        except (aiohttp.ClientError, OSError, ValueError, zlib.error) as error:
            raise _failure(error, address) from None  # The library's own messages hold whole URLs.
        return Reply(response.status, received, content, time.monotonic() - started)

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    def _choose_proxy(self, origin: str) -> Address | None:
        proxy = Address.parse(origin).proxy(self._proxies)
        try:
            return Address.parse(proxy) if proxy else None
        except Repairable:
            raise Repairable(
                "HTTP_PROXY, HTTPS_PROXY and ALL_PROXY must be http:// or https:// URLs"
            ) from None

    def _open_session(self) -> aiohttp.ClientSession:
        """It needs the event loop, and the transport is built in a thread."""
        self._session = aiohttp.ClientSession(
            connector=_Connector(self._certificates, self._resolver),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Content-Type",),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            max_field_size=_MAX_HEADER_SIZE,
        )
        return self._session

    def _send(
        self, method: str, address: Address, headers: dict[str, str], body: bytes | None
    ) -> Awaitable[aiohttp.ClientResponse]:
        proxy, proxy_headers = self._proxy_for(address.name), None
        if proxy and proxy.authorization:
            # A tunnel's headers reach the server, and aiohttp sends `proxy_headers` only to open one.
            if address.url.scheme == "https":
                proxy_headers = {"proxy-authorization": proxy.authorization}
            else:
                headers = {**headers, "proxy-authorization": proxy.authorization}
        return (self._session or self._open_session()).request(
            method,
            URL(address.text, encoded=True),
            headers=headers,
            data=body or None,
            allow_redirects=False,
            proxy=proxy.name if proxy else None,
            proxy_headers=proxy_headers,
        )

    async def _read(
        self,
        response: aiohttp.ClientResponse,
        headers: dict[str, str],
        address: Address,
        listener: Listener | None,
    ) -> bytes:
        if response.status in (204, 304) or response.method == "HEAD":
            return b""
        if (declared := int(headers.get("content-length", -1))) == 0:
            return b""
        if declared > self._body_size:
            raise self._too_large(address)
        chunks: AsyncIterator[bytes] = response.content.iter_any()
        if headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
            chunks = self._inflated(chunks, address)
        content = bytearray()
        async for chunk in chunks:
            content += chunk
            if len(content) > self._body_size:
                raise self._too_large(address)
            if listener and 200 <= response.status < 300:
                await listener(chunk)
        return bytes(content)

    async def _inflated(self, chunks: AsyncIterator[bytes], address: Address) -> AsyncIterator[bytes]:
        """In small steps, so that a bomb is found out before it has taken memory or time."""
        inflater, size = zlib.decompressobj(_GZIP_OR_ZLIB), 0
        async for chunk in chunks:
            size += len(chunk)
            if size > self._body_size:
                raise self._too_large(address)
            while chunk:
                if inflater.eof:
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(chunk, _INFLATE_STEP)
                chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            await anyio.lowlevel.checkpoint()
        if size and not inflater.eof:
            raise Transient(f"the reply from {address.name} was cut short")

    def _too_large(self, address: Address) -> Repairable:
        return Repairable(
            f"the reply from {address.name} is larger than {self._body_size} bytes; "
            "ask for less, or raise limits.body_size"
        )


def _request_headers(address: Address, headers: Mapping[str, str]) -> dict[str, str]:
    fields = _DEFAULT_HEADERS.copy()
    if address.authorization:
        fields["authorization"] = address.authorization
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise Repairable(f"{name!r} cannot be a header's name; use letters, digits and hyphens")
        if (lower := name.lower()) not in _FRAMING_HEADERS:
            fields[lower] = value if value.isascii() else value.encode(errors="replace").decode()
    return fields


def _reply_headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.raw_headers:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="replace")
        if name in headers:
            value = headers[name] + ("\n" if name == "set-cookie" else ", ") + value  # a cookie may hold ", "
        headers[name] = value
    return headers


def _failure(error: Exception, address: Address) -> Failure:
    name = address.name
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is not valid")
        return TlsRefused(
            f"the certificate of {name} is not trusted: {reason}; "
            "for a private authority, name its certificate in SSL_CERT_FILE"
        )
    if isinstance(error, aiohttp.ClientSSLError) and not isinstance(error.os_error, ssl.SSLEOFError):
        return TlsRefused(f"no TLS connection to {name} could be agreed; check the scheme and the port")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return failure_for_status(error.status, f"the proxy answered {error.status} when asked for {name}")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return ConnectFailed(f"cannot connect to {name}: the name {error.host} does not resolve")
    if isinstance(error, aiohttp.ClientConnectorError):
        through = " through the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
        reason = os.strerror(error.errno) if error.errno else "no address answered"
        return ConnectFailed(f"cannot connect to {name}{through}: {reason}")
    if isinstance(error, aiohttp.ClientResponseError | zlib.error):
        return Repairable(f"the reply from {name} is not valid HTTP; check the scheme and the port")
    if isinstance(error, ValueError):
        return Repairable(f"the request to {name} is not valid; check its method, URL and headers")
    return Transient(f"the connection to {name} was closed before the reply was complete")
