"""The proxy through which a sandboxed command reaches the hosts on its list.

The sandbox has a network of its own, with no route out. Its listening sockets are made in there and
handed to the daemon, which accepts on them and connects from outside. So no other program can use them.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import h11
import httpx

from reactor_core.errors import Failure, Repairable
from reactor_core.http.address import Address
from reactor_core.network.hosts import authority
from reactor_core.network.http_stream import HttpStream, Streams, copy_both_ways, write
from reactor_core.network.policy import HostPolicy, HostRefused, OnRefusal

_MAX_LISTENERS = 250  # The kernel passes no more in one message.
_MAX_CONNECTIONS = 128
_CONNECT_TIMEOUT = 30
_ACCEPT_PAUSE = 0.1
_Headers = list[tuple[bytes, bytes]]
_FOR_ONE_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade")


class Proxy:
    """Serves one command: HTTP and CONNECT on the first socket, and a listed local port on each other one."""

    def __init__(self, policy: HostPolicy, on_refusal: OnRefusal | None) -> None:
        self._policy = policy
        self._on_refusal = on_refusal
        self._upstream_settings = getproxies_environment()
        self._free_connections = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def serve(self, channel: socket.socket) -> None:
        """Waits for the sandbox to send its sockets over the channel, and serves until it is cancelled."""
        listeners = await _receive_sockets(channel)
        try:
            async with asyncio.TaskGroup() as tasks:
                for listener in listeners:
                    local_port = None if listener is listeners[0] else listener.getsockname()[1]
                    tasks.create_task(self._accept(listener, local_port, tasks))
        finally:
            for listener in listeners:
                listener.close()

    async def _accept(
        self, listener: socket.socket, local_port: int | None, tasks: asyncio.TaskGroup
    ) -> None:
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # The daemon has no descriptor to spare just now.
                await asyncio.sleep(_ACCEPT_PAUSE)
                continue
            try:
                await self._free_connections.acquire()
            except asyncio.CancelledError:
                connection.close()
                raise
            tasks.create_task(self._handle(connection, local_port))

    async def _handle(self, connection: socket.socket, local_port: int | None) -> None:
        try:
            with suppress(OSError, Failure, h11.ProtocolError):
                async with _closing(await asyncio.open_connection(sock=connection)) as client:
                    if local_port is None:
                        await self._answer(HttpStream(h11.SERVER, client))
                    else:
                        async with _closing(await self._connect("localhost", local_port)) as server:
                            await copy_both_ways(client, server)
        finally:
            self._free_connections.release()

    async def _answer(self, client: HttpStream) -> None:
        request = await client.receive()
        if not isinstance(request, h11.Request):
            return
        try:
            await (self._tunnel if request.method == b"CONNECT" else self._forward)(client, request)
        except HostRefused as refusal:
            await client.send_error(403, f"Reactor {refusal}")
        except (OSError, Failure, ValueError, h11.ProtocolError) as error:
            await client.send_error(502, f"Reactor could not reach the host: {str(error) or 'it timed out'}")

    async def _tunnel(self, client: HttpStream, request: h11.Request) -> None:
        target = urlsplit(f"//{request.target.decode()}")
        host, port = self._checked(target.hostname or "", target.port or 443)
        upstream = self._upstream("https", host, port)
        async with _closing(await (_dial(upstream) if upstream else self._connect(host, port))) as server:
            received = await _ask_for_tunnel(upstream, server, authority(host, port)) if upstream else b""
            await client.receive()  # the end of the request
            await client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
            await write(client.streams[1], received)
            await write(server[1], client.unread)
            await copy_both_ways(client.streams, server)

    async def _forward(self, client: HttpStream, request: h11.Request) -> None:
        """One request for each connection, so that each is checked."""
        url = urlsplit(request.target.decode())
        if url.scheme != "http":
            raise Repairable("this is a proxy; ask for an http:// URL, or use CONNECT")
        host, port = self._checked(url.hostname or "", url.port or 80)
        upstream = self._upstream("http", host, port)
        name = authority(host, port).removesuffix(":80")
        path = f"{url.path or '/'}{'?' * bool(url.query)}{url.query}"
        headers = [(b"Host", name.encode()), *_passed_on(request, b"host"), *_proxy_login(upstream)]
        target = f"http://{name}{path}" if upstream else path
        async with _closing(await (_dial(upstream) if upstream else self._connect(host, port))) as streams:
            server = HttpStream(h11.CLIENT, streams)
            await server.send(h11.Request(method=request.method, target=target, headers=headers))
            # A server may answer before it has the whole body.
            upload = asyncio.create_task(client.copy_body(server))
            try:
                while isinstance(head := await server.receive(), h11.InformationalResponse):
                    await client.send(head)
                if isinstance(head, h11.Response):
                    status, reason = head.status_code, head.reason
                    await client.send(
                        h11.Response(status_code=status, reason=reason, headers=_passed_on(head))
                    )
                    await server.copy_body(client)
            finally:
                upload.cancel()
                await asyncio.gather(upload, return_exceptions=True)

    def _checked(self, host: str, port: int) -> tuple[str, int]:
        try:
            return self._policy.check_name(host, port), port
        except HostRefused as refusal:
            raise self._reported(refusal) from None

    def _reported(self, refusal: HostRefused) -> HostRefused:
        if self._on_refusal:
            self._on_refusal(refusal)
        return refusal

    def _upstream(self, scheme: str, host: str, port: int) -> Address | None:
        """The owner's own proxy for this host. It looks the name up itself."""
        url = Address.parse(f"{scheme}://{authority(host, port)}").proxy(self._upstream_settings)
        try:
            return Address.parse(url) if url else None
        except Repairable:
            raise Repairable("the daemon's proxy must have an http:// or https:// URL") from None

    async def _connect(self, host: str, port: int) -> Streams:
        try:
            *others, last = await self._policy.resolve(host, port)
        except HostRefused as refusal:
            raise self._reported(refusal) from None
        for address in others:
            with suppress(OSError):
                async with asyncio.timeout(_CONNECT_TIMEOUT / 10):
                    return await asyncio.open_connection(address, port)
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            return await asyncio.open_connection(last, port)


async def _receive_sockets(channel: socket.socket) -> list[socket.socket]:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(channel)
    _, descriptors, _, _ = socket.recv_fds(channel, 1, _MAX_LISTENERS)
    listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    for listener in listeners:
        listener.set_inheritable(False)
    return listeners


@asynccontextmanager
async def _closing(streams: Streams) -> AsyncIterator[Streams]:
    try:
        yield streams
    except asyncio.CancelledError:
        streams[1].transport.abort()  # `close` would wait for a peer that has stopped reading.
        raise
    finally:
        streams[1].close()


async def _dial(upstream: Address) -> Streams:
    url = upstream.url
    tls = await asyncio.to_thread(httpx.create_ssl_context) if url.scheme == "https" else None
    async with asyncio.timeout(_CONNECT_TIMEOUT):
        return await asyncio.open_connection(url.host, url.port or (443 if tls else 80), ssl=tls)


async def _ask_for_tunnel(upstream: Address, streams: Streams, target: str) -> bytes:
    """Returns what has already come through the tunnel."""
    server = HttpStream(h11.CLIENT, streams)
    headers = [(b"Host", target.encode()), *_proxy_login(upstream)]
    await server.send(h11.Request(method="CONNECT", target=target, headers=headers))
    await server.send(h11.EndOfMessage())
    answer = await server.receive()
    if not (isinstance(answer, h11.Response) and answer.status_code < 300):
        raise Repairable(f"the daemon's proxy answered {getattr(answer, 'status_code', 'nothing')}")
    return server.unread


def _proxy_login(upstream: Address | None) -> _Headers:
    login = upstream and upstream.authorization
    return [(b"Proxy-Authorization", login.encode())] if login else []


def _passed_on(message: h11.Request | h11.Response, *left_out: bytes) -> _Headers:
    names = (*_FOR_ONE_HOP, *left_out)
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        names += (b"content-length",)  # With both, the next hop could see a second request in the body.
    kept = [(name, value) for name, value in message.headers.raw_items() if name.lower() not in names]
    return [*kept, (b"Connection", b"close")]
