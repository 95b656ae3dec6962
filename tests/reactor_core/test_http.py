import asyncio
import gzip
import itertools
import os
import shutil
import socket
import ssl
import subprocess
import tracemalloc
import zlib

import pytest

from reactor_core.errors import Repairable, Transient
from reactor_core.http import HttpClient, Reply, failure_for_status
from reactor_core.http.address import Address
from reactor_core.limits import Limits
from tests.support.http_server import HttpServer, Response

LIMIT = 1 << 20


@pytest.fixture
async def client(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    client = HttpClient(Limits(body_size=LIMIT))
    yield client
    await client.close()


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


@pytest.fixture
def other():
    with HttpServer(Response(body="other")) as server:
        yield server


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def redirect(status, location):
    return Response(status, headers={"Location": location})


async def get(client, url, **keys):
    return await client.request("GET", url, **{"timeout": 30} | keys)


async def post(client, url, **keys):
    return await client.request("POST", url, body=b"data", timeout=30, **keys)


async def test_a_request_arrives_as_given_and_any_status_is_a_reply(client, server):
    server.script(Response(404, "é", {"X-Thing": "1"}))
    headers = {"X-Name": "é", "User-Agent": "mine", "Content-Length": "99"}
    reply = await post(client, f"{server.url}/a%2Fb/ü?q=%26", headers=headers)
    assert (reply.status, reply.ok, reply.text, reply.headers["x-thing"]) == (404, False, "é", "1")
    [request] = server.requests
    assert (request.method, request.path, request.body) == ("POST", "/a%2Fb/%C3%BC?q=%26", b"data")
    assert (request.headers["x-name"].encode("latin-1").decode(), request.headers["user-agent"]) == (
        "é",
        "mine",
    )


async def test_connections_are_kept_and_cookies_are_not(client, server):
    server.script(Response(headers={"Set-Cookie": "a=1"}), Response(204), Response(body="x"))
    for _ in range(4):
        await get(client, f"http://localhost:{server.port}")
    assert len({request.client_port for request in server.requests}) == 1
    assert not any("cookie" in request.headers for request in server.requests)


async def test_requests_do_not_queue_behind_slow_ones(client, server, other):
    server.script(Response(delay=60))
    slow = [asyncio.create_task(get(client, server.url)) for _ in range(110)]
    await asyncio.to_thread(server.wait_for, 110)
    assert (await get(client, other.url)).ok
    for task in slow:
        task.cancel()
    await asyncio.wait(slow)


async def test_the_time_out_covers_a_body_that_drips(client, server):
    def drip():
        while True:
            yield b"."
            server._closing.wait(0.02)

    server.script(Response(body=drip()))
    with pytest.raises(Transient, match="timed out after 200ms"):
        await get(client, server.url, timeout=0.2)


def gzip_bomb():
    packer = zlib.compressobj(wbits=31)
    while True:
        yield packer.compress(bytes(16 << 20)) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    "response",
    [
        lambda: Response(body=bytes(LIMIT + 1)),
        lambda: Response(body=itertools.repeat(bytes(65536))),
        lambda: Response(body=[next(gzip_bomb())], headers={"Content-Encoding": "gzip"}),
        lambda: Response(
            body=itertools.repeat(gzip.compress(b"") * 3000), headers={"Content-Encoding": "gzip"}
        ),
    ],
    ids=["declared", "endless", "bomb", "endless-and-empty"],
)
async def test_a_body_past_the_limit_is_refused_in_bounded_memory(client, server, response):
    server.script(response())
    await client.warm()
    tracemalloc.start()
    try:
        with pytest.raises(Repairable, match=r"limits\.body_size"):
            await get(client, server.url)
        assert tracemalloc.get_traced_memory()[1] < 8 * LIMIT
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("identity", bytes)]
)
async def test_a_body_of_exactly_the_limit_arrives(client, server, name, pack):
    server.script(Response(body=pack(b"a" * LIMIT), headers={"Content-Encoding": name}))
    assert (await get(client, server.url)).body == b"a" * LIMIT


async def test_head_ignores_the_declared_size(client, server):
    server.script(Response(body=bytes(LIMIT + 1)))
    assert (await client.request("head", server.url, timeout=30)).ok


@pytest.mark.parametrize(
    "response",
    [
        Response(hang_up=True),
        Response(body="half", headers={"Content-Length": "8", "Connection": "close"}),
        Response(body=gzip.compress(b"abc" * 99)[:-9], headers={"Content-Encoding": "gzip"}),
    ],
)
async def test_a_reply_cut_short_is_transient(client, server, response):
    server.script(response)
    with pytest.raises(Transient):
        await post(client, server.url)
    assert len(server.requests) == 1


async def test_a_post_with_a_key_survives_a_connection_closed_under_it(client, server):
    server.script(Response(), Response(hang_up=True), Response(201))
    await get(client, server.url)
    assert (await post(client, server.url, headers={"Idempotency-Key": "k"})).status == 201


async def test_a_post_without_a_key_is_never_sent_twice(client, server):
    server.script(Response(), Response(hang_up=True), Response(201))
    await get(client, server.url)
    with pytest.raises(Transient):
        await post(client, server.url)
    assert len(server.requests) == 2


async def test_headers_and_credentials_follow_a_redirect_within_the_origin_only(client, server, other):
    server.script(redirect(302, "/next"), redirect(301, other.url))
    url = server.url.replace("//", "//ada:p%40ss@")
    assert (await get(client, url, headers={"X-Key": "k"})).text == "other"
    followed = server.requests[1].headers
    assert (followed["x-key"], followed["authorization"]) == ("k", "Basic YWRhOnBAc3M=")
    assert not {"x-key", "authorization", "referer"} & set(other.requests[0].headers)


async def test_a_post_is_repeated_for_307_within_the_origin(client, server):
    server.script(redirect(307, "/next"), Response())
    assert (await post(client, server.url)).ok
    assert (server.requests[1].method, server.requests[1].body) == ("POST", b"data")


async def test_303_after_a_post_fetches_the_result_without_the_body(client, server, other):
    server.script(redirect(303, other.url))
    assert (await post(client, server.url, headers={"X-Key": "k"})).text == "other"
    assert (other.requests[0].method, other.requests[0].body) == ("GET", b"")
    assert "x-key" not in other.requests[0].headers


@pytest.mark.parametrize(("status", "elsewhere"), [(301, False), (302, False), (307, True), (308, True)])
async def test_a_post_that_would_become_a_get_or_go_elsewhere_fails(client, server, other, status, elsewhere):
    server.script(redirect(status, other.url if elsewhere else "/login"), Response())
    with pytest.raises(Repairable, match="final address"):
        await post(client, server.url)
    assert (len(server.requests), other.requests) == (1, [])


@pytest.mark.parametrize(
    ("location", "words"), [("/again", "more than 10"), ("gopher://x", "no http"), ("http://[", "no http")]
)
async def test_redirects_that_lead_nowhere_are_repairable(client, server, location, words):
    server.script(redirect(302, location))
    with pytest.raises(Repairable, match=words):
        await get(client, server.url)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost/secret",
        "ftp://localhost/secret",
        "http:///secret",
        "http://localhost:99999/secret",
        "http://localhost:secret",
        "http://localhost/secret\n",
    ],
)
async def test_a_bad_url_is_repairable_and_not_repeated(client, url):
    with pytest.raises(Repairable, match="not valid") as error:
        await get(client, url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("headers", [{"X": "secret\r\nY: 1"}, {"X Y": "secret"}])
async def test_a_bad_header_is_repairable_and_nothing_is_sent(client, server, headers):
    with pytest.raises(Repairable, match="header") as error:
        await get(client, server.url, headers=headers)
    assert ("secret" in str(error.value), server.requests) == (False, [])


async def test_a_refused_connection_names_only_host_and_port(client, closed_port):
    with pytest.raises(Transient) as error:
        await get(client, f"http://ada:secret@127.0.0.1:{closed_port}/secret?secret")
    assert str(error.value) == f"cannot connect to http://127.0.0.1:{closed_port}: Connection refused"


async def answer_with(client, raw):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(raw)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        return await get(client, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/secret")


async def test_an_answer_that_is_not_http_is_repairable(client):
    with pytest.raises(Repairable, match="not valid HTTP") as error:
        await answer_with(client, b"SSH-2.0-OpenSSH\r\n\r\n")
    assert "secret" not in str(error.value)


async def test_an_old_servers_odd_answer_is_read(client):
    reply = await answer_with(client, b"HTTP/1.0 201 Cr\xe9\xe9\r\nA: 1\r\na: \xff\r\n\r\nbody")
    assert (reply.status, reply.headers["a"], reply.body) == (201, "1, \ufffd", b"body")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert"


@pytest.fixture
def secure(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key"))
    with HttpServer(tls=context) as server:
        yield server


async def test_an_unknown_certificate_is_refused_with_the_fix(client, secure):
    with pytest.raises(Repairable, match="SSL_CERT_FILE"):
        await get(client, secure.url)


async def test_ssl_cert_file_is_trusted_and_https_never_falls_to_http(
    client, secure, other, certificate, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    secure.script(Response(), redirect(302, other.url))
    assert (await get(client, secure.url)).ok
    with pytest.raises(Repairable, match="not encrypted"):
        await get(client, secure.url)


async def test_a_missing_ssl_cert_file_is_named(client, server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    with pytest.raises(Repairable, match="SSL_CERT_FILE"):
        await get(client, server.url.replace("http", "https"))


async def test_the_proxy_serves_all_but_loopback(client, server, other, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"ada:pw@127.0.0.1:{server.port}")
    await get(client, "http://service.invalid/a")
    await get(client, other.url)
    [request] = server.requests
    assert (request.path, request.headers["proxy-authorization"]) == (
        "http://service.invalid/a",
        "Basic YWRhOnB3",
    )


async def test_a_proxy_that_refuses_a_tunnel_is_repairable(client, server, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url)
    server.script(Response(407))
    with pytest.raises(Repairable, match="proxy answered 407"):
        await get(client, "https://service.invalid/")


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("http://a.corp.test", True),
        ("http://notcorp.test", False),
        ("http://10.1.2.3", True),
        ("http://192.0.2.1", False),
        ("http://one.test:81", True),
        ("http://one.test", False),
        ("http://[::1]:1", True),
        ("http://app.localhost", True),
    ],
)
def test_no_proxy_takes_domains_ports_and_networks(url, direct):
    settings = {"all": "http://proxy.test", "no": ".corp.test, 10.0.0.0/8,one.test:81"}
    assert (Address.parse(url).proxy(settings) is None) == direct


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("", None),
        ("-1", None),
        ("nan", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert Reply(429, {"retry-after": value}, b"", 0).retry_after(now=100) == seconds


@pytest.mark.parametrize(
    ("charset", "encoding"),
    [("GBK", "gbk"), ("nonsense", "utf-8"), ("utf-8", "utf-8-sig"), ("unicode_escape", "utf-8")],
)
def test_text_follows_the_declared_charset(charset, encoding):
    assert (
        Reply(200, {"content-type": f"text/plain; charset={charset}"}, "你好".encode(encoding), 0).text
        == "你好"
    )


def test_only_statuses_that_may_pass_are_transient():
    statuses = [304, 400, 401, 404, 408, 429, 500, 503]
    assert [s for s in statuses if isinstance(failure_for_status(s, ""), Transient)] == [408, 429, 500, 503]


async def test_cookies_last_for_one_chain_of_redirects_and_stay_with_their_host(client, server, other):
    cookies = "ok=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT\r\nset-cookie: s=new\r\nset-cookie: x=1; Path=/x"
    wall = Response(302, headers={"location": "/", "set-cookie": cookies})
    away = Response(302, headers={"location": f"http://localhost:{other.port}"})
    server.script(lambda request: away if "ok=1" in request.headers["cookie"] else wall)
    for _ in range(2):
        reply = await client.request("GET", server.url, headers={"Cookie": "own=1; s=old"}, timeout=30)
        assert reply.ok
    assert [each.headers["cookie"] for each in server.requests] == ["own=1; s=old", "own=1; ok=1; s=new"] * 2
    assert not any("cookie" in request.headers for request in other.requests)
