import asyncio
import socket

import pytest
from pydantic import TypeAdapter, ValidationError

from reactor_core.network import NetworkKey
from reactor_core.network.policy import HostPolicy, HostRefused

KEY = TypeAdapter(NetworkKey)


@pytest.mark.parametrize(
    ("written", "network"),
    [(True, True), ("no", False), ([], False), ("a.test", ("a.test",)), (["a.test", " a.test"], ("a.test",))],
)
def test_the_usual_spellings_are_read(written, network):
    assert KEY.validate_python(written) == network


@pytest.mark.parametrize(
    "entry",
    [
        "https://a.test",
        "a.test/x",
        "*",
        "a.*.test",
        "*a.test",
        "a.test:0",
        "a.test:70000",
        "127.1",
        "",
        "a b",
        80,
    ],
)
def test_what_is_no_host_is_refused_with_examples(entry):
    with pytest.raises(ValidationError, match=r"write it like pypi\.org"):
        KEY.validate_python([entry])


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        (
            "A.test",
            ["a.test:80", "A.TEST.:443"],
            ["a.test:22", "b.a.test:443", "aa.test:443", "a.test.b:443"],
        ),
        ("*.a.test", ["b.a.test:443", "c.b.a.test:80"], ["a.test:443", "ba.test:443", "b/.a.test:443"]),
        ("a.test:8443", ["a.test:8443"], ["a.test:443"]),
        ("bücher.test", ["xn--bcher-kva.test:443"], ["bucher.test:443"]),
        ("localhost:81", ["127.0.0.1:81", "[::1]:81"], ["127.0.0.2:81", "localhost:80"]),
        ("[2001:db8::1]:81", ["[2001:DB8:0::1]:81"], ["[2001:db8::2]:81"]),
    ],
)
def test_an_entry_stands_for_its_host_and_ports(entry, allowed, refused):
    policy = HostPolicy((entry,))

    def lists(target):
        host, _, port = target.rpartition(":")
        return policy.lists(host, int(port))

    assert list(filter(lists, allowed + refused)) == allowed


@pytest.mark.parametrize(
    ("network", "addresses", "refusal"),
    [
        (("git.a.test",), ["10.0.0.5"], None),
        (("*.a.test",), ["10.0.0.5"], "list its whole name"),
        (("*.a.test", "10.0.0.5"), ["10.0.0.5"], None),
        (("git.a.test",), ["10.0.0.5", "127.0.0.1"], "list 127.0.0.1:443 too"),
        (("git.a.test",), ["::ffff:127.0.0.1"], "this machine"),
        (("git.a.test",), ["0.0.0.0"], "this machine"),
        (("git.a.test", "localhost:443"), ["127.0.0.1"], None),
        (("git.a.test",), ["169.254.1.1"], "credentials"),
        (True, ["169.254.1.1"], "credentials"),
        (True, ["127.0.0.1"], None),
        (("other.test",), None, "not in the rule's"),
    ],
)
async def test_where_a_name_may_lead(monkeypatch, network, addresses, refusal):
    """The policy only decides: nothing connects to these addresses."""

    async def look_up(host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port)) for address in addresses]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    resolving = HostPolicy(network).resolve("git.a.test", 443)

    if refusal is None:
        assert await resolving == addresses
    else:
        with pytest.raises(HostRefused, match=refusal):
            await resolving
