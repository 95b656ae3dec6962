"""A list of hosts. 127.0.0.2 stands for the outside, since 127.0.0.1 is also the sandbox's own."""

import asyncio
import base64
import os
import shutil
import socket
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from tests.support.http_server import HttpServer, Response
from tests.support.registries import own_certificate, registries
from tests.support.waiting import until

OUTSIDE = "127.0.0.2"
only_bubblewrap = pytest.mark.parametrize("jail", ["bubblewrap"], indirect=True)


@pytest.fixture(autouse=True)
def no_own_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def listed():
    with HttpServer(Response(body="listed"), host=OUTSIDE) as server:
        yield server


@pytest.fixture
def unlisted():
    with HttpServer(Response(body="unlisted"), host=OUTSIDE) as server:
        yield server
    assert server.requests == []


@pytest.fixture
def refused(jail, listed):
    """The hosts that were refused."""
    targets = []
    jail.allow(
        network=(f"{OUTSIDE}:{listed.port}",), on_refusal=lambda refusal: targets.append(refusal.target)
    )
    return targets


@only_bubblewrap
async def test_curl_reaches_the_listed_host_and_no_other(jail, listed, unlisted, refused):
    assert await jail.output(f"curl -sS '{listed.url}/a?b=c' -H 'Host: other.test'") == "listed"
    assert await jail.output(f"curl -sS --proxytunnel {listed.url}") == "listed"
    assert (listed.requests[0].path, listed.requests[0].headers["host"]) == ("/a?b=c", listed.url[7:])
    assert refused == []

    assert "not in the rule's `network` list" in await jail.output(f"curl -sS {unlisted.url}")
    assert await jail.refuses(f"curl -sS --proxytunnel {unlisted.url}")
    listed.script(Response(302, headers={"location": unlisted.url}))
    assert await jail.refuses(f"curl -fsSL {listed.url}")
    assert refused == [unlisted.url[7:]] * 3

    assert await jail.refuses(f"curl -sS --noproxy '*' {unlisted.url}")


@only_bubblewrap
async def test_large_bodies_pass_whole_in_both_directions(jail, listed, refused, workspace):
    data = os.urandom(3_000_000)
    (workspace / "up").write_bytes(data)
    listed.script(lambda request: Response(body=iter([request.body[:9], request.body[9:]])))

    for option in ("", "--proxytunnel"):
        await jail.output(
            f"curl -fsS {option} --data-binary @up -o down {listed.url} && cmp up down && rm down"
        )


@only_bubblewrap
@pytest.mark.parametrize(
    "program", ["curl", "git", "uv", pytest.param("npm", marks=pytest.mark.programs("npm"))]
)
async def test_real_programs_work_over_tls_with_the_owners_certificate(
    jail, unlisted, refused, tmp_path, monkeypatch, program
):
    if not (shutil.which(program) and shutil.which("openssl")):
        pytest.skip(f"needs {program} and openssl")
    tls, authority = own_certificate(tmp_path, OUTSIDE)
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(authority))
    command, expected = {
        "curl": ("curl -fsS URL/npm/tiny", "1.0.0"),
        "git": ("git clone -q URL/repo.git out && cat out/README", "from the repository"),
        "uv": (
            f"uv pip install -qn --no-config -p {sys.executable} --target o -i URL/simple tiny && cat o/*.py",
            "from the index",
        ),
        "npm": (
            "npm install --globalconfig none --no-audit --no-update-notifier --registry URL/npm/ tiny "
            "&& cat node_modules/*/*.js",
            "from the registry",
        ),
    }[program]
    no_retries = "export UV_HTTP_RETRIES=0 npm_config_fetch_retries=0; "

    with HttpServer(host=OUTSIDE, tls=tls) as server:
        server.script(registries(tmp_path, server.url))
        jail.allow(network=(f"{OUTSIDE}:{server.port}",))

        assert await jail.refuses(no_retries + command.replace("URL", unlisted.url.replace("http", "https")))
        assert expected in await jail.output(no_retries + command.replace("URL", server.url))

    assert set(refused) == {unlisted.url[7:]}


@only_bubblewrap
async def test_a_listed_local_port_needs_no_proxy_and_the_rest_of_loopback_is_private(jail, refused):
    own_server = (
        "import socket; server = socket.create_server(('127.0.0.1', {})); "
        "socket.create_connection(server.getsockname()); print('own')"
    )
    with HttpServer(Response(body="local")) as local, HttpServer() as other:
        jail.allow(network=(f"localhost:{local.port}",))

        assert await jail.output(f"curl -sS --noproxy '*' localhost:{local.port}") == "local"
        assert await jail.refuses(f"curl -sS {other.url}")
        assert await jail.refuses(f"curl -fsS --noproxy '' {other.url}")
        assert await jail.output([sys.executable, "-Sc", own_server.format(other.port)]) == "own"

        jail.processes.own_ports.add(local.port)
        assert await jail.refuses(f"curl -sS {local.url}")

    assert (len(local.requests), other.requests) == (1, [])
    assert refused == [other.url[7:], f"localhost:{local.port}"]


@only_bubblewrap
async def test_the_owners_proxy_is_used_and_its_password_stays_outside(jail, refused, monkeypatch):
    heard = []

    def answer(listener):
        """A proxy that plays every host itself."""
        with suppress(OSError):
            while connection := listener.accept()[0]:
                with connection:
                    heard.append(connection.recv(65536).decode())
                    if heard[-1].startswith("CONNECT"):
                        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                        connection.recv(65536)
                    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"http://me:hunter2@127.0.0.1:{listener.getsockname()[1]}")
        jail.allow(network=("*.example.test",))

        assert await jail.output("curl -sS http://a.example.test/x") == "proxied"
        assert await jail.output("curl -sS --proxytunnel http://b.example.test:443") == "proxied"
        assert await jail.refuses("curl -fsS http://example.test")
        assert "hunter2" not in await jail.output("env")
        listener.shutdown(socket.SHUT_RDWR)

    assert [text.split()[1] for text in heard] == ["http://a.example.test/x", "b.example.test:443"]
    assert all(base64.b64encode(b"me:hunter2").decode() in text for text in heard)
    assert refused == ["example.test:80"]


@only_bubblewrap
async def test_a_command_that_is_ended_leaves_no_connection_or_task(jail, listed, refused):
    await jail.output(f"curl -sS {listed.url}")
    tasks, descriptors = asyncio.all_tasks(), psutil.Process().num_fds()
    listed.script(Response(body=iter(lambda: b"x" * 65536, None)))

    running = asyncio.create_task(jail.run(f"curl -sS --proxytunnel {listed.url} | sleep 600"))
    await asyncio.to_thread(listed.wait_for, 2)
    running.cancel()

    await until(lambda: asyncio.all_tasks() <= tasks and psutil.Process().num_fds() <= descriptors)


@pytest.mark.parametrize("jail", ["landlock"], indirect=True)
async def test_landlock_refuses_a_list_that_it_cannot_enforce(jail):
    jail.allow(network=("example.test",))

    assert "install bubblewrap" in await jail.problem()
