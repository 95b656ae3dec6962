import pytest

from tests.support.feed import source
from tests.support.http_server import HttpServer, Response


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


def page(payload, link=None, **headers):
    links = {"Link": f'</>; title="a, <b>; rel=next"; rel=first, <{link}>; rel="next last"'} if link else {}
    return Response(json=payload, headers=links | headers)


async def read(feed, server, *replies, **keys):
    server.script(*replies)
    return await source("http-poll", **{"url": server.url, "pages": 3, **keys}).probe(feed)


async def test_lists_are_joined_with_the_same_credentials(feed, server):
    url = server.url.replace("://", "://me:pw@")
    reading = await read(feed, server, page([1], "/?p=2;a,b"), page([2]), url=url, headers={"X-Key": "k"})
    assert (reading.payload, reading.meta["pages"], reading.meta["truncated"]) == ([1, 2], 2, False)
    sent = [(each.headers["x-key"], each.headers["authorization"]) for each in server.requests]
    assert sent == [("k", "Basic bWU6cHc=")] * 2


async def test_a_list_that_is_cut_at_the_limit_says_so(feed, server):
    reading = await read(feed, server, *(page({"n": n, "items": [n]}, f"/{n + 1}") for n in range(1, 5)))
    assert (reading.payload, reading.meta["truncated"]) == ({"n": 1, "items": [1, 2, 3]}, True)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (Response(503), "page 2: the server answered 503"),
        (Response(hang_up=True), "page 2: "),
        (page([2], "/2"), "page 3: its link leads back"),
        (page({"message": "slow down"}), "cannot be joined"),
    ],
)
async def test_one_bad_page_fails_the_reading(feed, server, second, error):
    reading = await read(feed, server, page([1], "/2"), second)
    assert (reading.payload, reading.meta["ok"]) == (None, False)
    assert error in reading.meta["error"]


async def test_no_credential_goes_to_another_server(feed, server):
    with HttpServer(page([1], "/2"), page([2])) as other:
        reading = await read(feed, server, page([0], other.url), headers={"X-Key": "k"})
        assert "another server" in reading.meta["error"]
        assert not other.requests
        moved = Response(302, headers={"Location": other.url})
        reading = await read(feed, server, moved, headers={"X-Key": "k"})
        assert reading.payload == [1, 2]
        assert [each.headers.get("x-key") for each in other.requests] == [None, None]


async def test_an_unchanged_page_hides_no_change_behind_it(feed, server):
    first = [page([1], "/2", ETag='"a"'), page([2], ETag='"b"')]
    server.script(*first, Response(304), page([2], "/3", ETag='"b"'), page([3]), Response(500))
    async with feed.running(source("http-poll", url=server.url, every="10ms", pages=3)):
        readings = await feed.wait_for(2)
    assert [each.payload for each in readings[:2]] == [[1, 2], [1, 2, 3]]
    assert [each.headers.get("if-none-match") for each in server.requests[2:5]] == ['"a"', None, None]


async def test_several_urls_are_joined_with_all_their_pages(feed, server):
    replies = page([]), page({"items": [1]}, "/b2"), page({"items": [2]}, "/b3"), page({"items": [3]})
    reading = await read(feed, server, *replies, url=[f"{server.url}/{name}" for name in "abc"], pages=2)
    assert [each.path for each in server.requests] == ["/a", "/b", "/b2", "/c"]
    assert reading.payload == {"items": [1, 2, 3]}
    assert (reading.meta["ok"], reading.meta["pages"], reading.meta["truncated"]) == (True, 4, True)


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (Response(503, json=[2]), "URL 2 (127.0.0.1:PORT): the server answered 503"),
        (Response(body="fine"), "the URLs cannot be joined: URL 1 gives a list, URL 2 gives text."),
    ],
)
async def test_one_bad_url_fails_the_reading(feed, server, second, error):
    urls = [server.url, f"{server.url.replace('://', '://me:pw@')}/secret"]
    reading = await read(feed, server, page([1]), second, url=urls, pages=1)
    assert (reading.payload, reading.meta["ok"]) == (None, False)
    assert reading.meta["error"].startswith(error.replace("PORT", str(server.port)))
