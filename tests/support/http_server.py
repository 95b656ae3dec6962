"""A loopback HTTP/1.1 server with scripted replies, which records what it is sent.

with HttpServer(Response(503), Response(json={"a": 1})) as server:
    ...  # server.url, server.requests, server.script(...)
"""

import json
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """With the query."""
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    client_port: int

    @property
    def json(self):
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: bytes | str | Iterable[bytes] = b""
    """An iterable is sent in chunks, and may be endless."""
    headers: dict[str, str] = field(default_factory=dict)
    json: object = None
    delay: float = 0
    hang_up: bool = False
    """Close the connection without an answer."""


class HttpServer:
    """Gives its replies in order, and repeats the last. A reply may be a function of the request."""

    def __init__(self, *replies, tls=None, host="127.0.0.1"):
        self.requests = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._connections = set()
        self.script(*replies)
        self._server = _Server((host, 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        with self._lock:
            self._replies = list(replies) or [Response()]

    def wait_for(self, count, timeout=30):
        """Blocks until `count` requests have come; from async code, call it in a thread."""
        deadline = time.monotonic() + timeout
        while len(self.requests) < count:
            assert time.monotonic() < deadline, f"{len(self.requests)} of {count} requests came"
            time.sleep(0.005)
        return list(self.requests)

    def drop_connections(self):
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        response = reply(request) if callable(reply) else reply
        self._closing.wait(response.delay)
        return response


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner._connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.owner._connections.discard(self.connection)

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body, self.client_address[1])
        response = self.server.owner._answer(request)
        if response.hang_up:
            self.close_connection = True
        else:
            self.send(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = serve

    def send(self, response):
        body, headers = response.body, {}
        if response.json is not None:
            body, headers = json.dumps(response.json), {"content-type": "application/json"}
        body = body.encode() if isinstance(body, str) else body
        whole = isinstance(body, bytes)
        headers |= {"content-length": str(len(body))} if whole else {"transfer-encoding": "chunked"}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD" or response.status in (204, 304):
            return
        if whole:
            self.wfile.write(body)
            return
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
