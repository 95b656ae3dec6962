import time

import pytest

from tests.support.feed import source
from tests.support.http_server import HttpServer, Response

RSS = """<?xml version="1.0" encoding="gb2312"?><!-- <b> --><rss version="2.0"><channel>
<title>新闻</title><link>https://a.test/</link>
<item><guid isPermaLink="false">1</guid><title>One</title><link>https://a.test/1</link>
<pubDate>Sat, 02 Jan 2027 09:00:00 +0100</pubDate><description>First</description></item>
<item><title>Two</title><link>https://a.test/2</link></item></channel></rss>""".encode("gb2312")
ATOM = b"""<feed xmlns="http://www.w3.org/2005/Atom"><title>Releases</title><entry><id>tag:1</id>
<title>v1</title><link href="/v1"/><updated>2027-01-02T08:00:00Z</updated></entry></feed>"""
PAGE = """<html><base href="//a.test"><meta name="v" content="7">
<div id="price"> 12,50\n€<script>nonce(1)</script></div>
<ul><li><a href="/a">A</a></li><li>B</li></ul></html>"""


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


async def poll(feed, server, count, **keys):
    async with feed.running(source("http-poll", **{"url": server.url, "every": "10ms", **keys})):
        return await feed.wait_for(count)


async def probe(feed, server, response, **keys):
    server.script(response)
    return await source("http-poll", url=server.url, **keys).probe(feed)


async def test_it_reads_at_once_whatever_the_schedule(feed, server):
    server.script(Response(json={"a": 1}, headers={"Set-Cookie": "s=1", "X-Version": "2"}))
    [reading] = await poll(feed, server, 1, every=None, cron="@yearly")
    assert (reading.payload, reading.recurs) == ({"a": 1}, True)
    assert (reading.meta["ok"], reading.meta["status"], reading.meta["error"]) == (True, 200, None)
    assert reading.meta["headers"]["x-version"] == "2"
    assert "set-cookie" not in reading.meta["headers"]


async def test_failures_are_failed_reads_that_keep_their_body(feed, server):
    cut_short = Response(body='{"a": ', headers={"content-type": "application/json"})
    server.script(Response(503, json={"status": "error"}), cut_short, Response(body="1.10\n"))
    readings = await poll(feed, server, 3)
    assert [(each.payload, each.meta["ok"], each.meta["status"]) for each in readings] == [
        ({"status": "error"}, False, 503),
        (None, False, 200),
        ("1.10", True, 200),
    ]


@pytest.mark.parametrize("response", [Response(delay=60), Response(hang_up=True)])
async def test_no_answer_is_a_failed_read(feed, server, response):
    reading = await probe(feed, server, response, timeout="100ms")
    assert (reading.payload, reading.meta["ok"], reading.meta["status"]) == (None, False, None)
    assert reading.meta["error"]


async def test_a_304_repeats_the_last_good_reading_even_after_a_failure(feed, server):
    server.script(
        Response(json=[1], headers={"ETag": '"a"'}), Response(500, headers={"ETag": '"b"'}), Response(304)
    )
    readings = await poll(feed, server, 3)
    assert (readings[2].payload, readings[2].meta["ok"], readings[2].meta["status"]) == ([1], True, 200)
    assert [request.headers.get("if-none-match") for request in server.requests[:3]] == [None, '"a"', '"a"']


async def test_retry_after_is_honoured_across_a_restart(feed, server):
    server.script(Response(429, headers={"Retry-After": "0.4"}), lambda _: Response(json=[time.time()]))
    before = time.time()
    await poll(feed, server, 1)
    readings = await poll(feed, server, 2)
    assert readings[1].payload[0] >= before + 0.39
    assert feed.state == {}


async def test_a_slow_read_is_never_overlapped(feed, server):
    spans = []

    def slowly(_request):
        spans.append("start")
        time.sleep(0.05)
        spans.append("end")
        return Response()

    server.script(slowly)
    await poll(feed, server, 3)
    assert spans[:6] == ["start", "end"] * 3


async def test_secrets_are_sent_but_never_emitted(feed, server, monkeypatch):
    monkeypatch.setenv("POLL_KEY", "very-secret")
    server.script(lambda request: Response(json=[request.path], headers={"X-Echo": request.headers["x-a"]}))
    key = "{{ env.POLL_KEY }}"
    [reading] = await poll(
        feed, server, 1, url=f"{server.url}/?k={key}", headers={"X-A": key}, json={"k": key}
    )
    request = server.requests[0]
    assert (request.method, request.path, request.json) == ("POST", "/?k=very-secret", {"k": "very-secret"})
    assert request.headers["content-type"] == "application/json"
    assert reading.meta["ok"]
    assert "very-secret" not in repr(reading)


async def test_the_method_may_be_typed_in_any_case(feed, server):
    assert (await probe(feed, server, Response(), method="head")).meta["ok"]
    assert server.requests[0].method == "HEAD"


async def test_an_unset_variable_is_a_failed_read_and_sends_nothing(feed, server):
    reading = await probe(feed, server, Response(), headers={"X-A": "{{ env.NOT_SET }}"})
    assert "NOT_SET" in reading.meta["error"]
    assert server.requests == []


async def test_the_charset_comes_from_the_header(feed, server):
    response = Response(
        body='["中"]'.encode("gbk"), headers={"content-type": "application/json; charset=GBK"}
    )
    assert (await probe(feed, server, response)).payload == ["中"]


async def test_a_large_body_is_parsed_and_an_endless_one_refused(feed, server):
    assert len((await probe(feed, server, Response(json=[0] * 100_000))).payload) == 100_000
    reading = await probe(feed, server, Response(body=iter(lambda: b"x" * 65536, None)))
    assert "body_size" in reading.meta["error"]


async def test_rss_becomes_items(feed, server):
    assert (await probe(feed, server, Response(body=RSS, headers={"content-type": "text/html"}))).payload == {
        "title": "新闻",
        "link": "https://a.test/",
        "items": [
            {
                "id": "1",
                "title": "One",
                "link": "https://a.test/1",
                "published": "2027-01-02T08:00:00Z",
                "summary": "First",
            },
            {
                "id": "https://a.test/2",
                "title": "Two",
                "link": "https://a.test/2",
                "published": None,
                "summary": None,
            },
        ],
    }


async def test_atom_becomes_items_with_whole_links(feed, server):
    [item] = (await probe(feed, server, Response(body=ATOM))).payload["items"]
    assert (item["id"], item["link"], item["published"]) == (
        "tag:1",
        f"{server.url}/v1",
        "2027-01-02T08:00:00Z",
    )


async def test_a_feed_cannot_pull_in_a_file(feed, server, folder):
    (folder / "private").write_text("private words")
    doctype = f'<!DOCTYPE rss [<!ENTITY x SYSTEM "file://{folder}/private">]>'
    body = f'{doctype}<rss version="2.0"><channel><item><title>&x;</title></item></channel></rss>'
    reading = await probe(feed, server, Response(body=body))
    assert len(reading.payload["items"]) == 1
    assert "private words" not in repr(reading)


async def test_a_broken_feed_is_a_failed_read_and_other_xml_stays_text(feed, server):
    assert "does not parse" in (await probe(feed, server, Response(body="<rss><chann"))).meta["error"]
    assert (await probe(feed, server, Response(body="<a><feed/></a>"))).payload == "<a><feed/></a>"


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ({"select": "#price"}, "12,50 €"),
        ({"select": "li"}, "A\nB"),
        ({"select": "ul"}, "A B"),
        ({"select": "meta[name=v]"}, "7"),
        ({"select": "script"}, "nonce(1)"),
        (
            {"select": "li", "each": True},
            [{"text": "A", "href": "http://a.test/a"}, {"text": "B", "href": None}],
        ),
        ({"select": "table", "each": True}, []),
    ],
)
async def test_select_narrows_a_page(feed, server, keys, payload):
    assert (await probe(feed, server, Response(body=PAGE), **keys)).payload == payload


@pytest.mark.parametrize(
    ("body", "select", "message"),
    [
        ("<p>" * 10_001, "p", "more than 10,000"),
        ("<div>" * 100 + "x" * 100_000, "div", "body_size"),
        (
            f'<!DOCTYPE rss [\n<!ENTITY a "{"x" * 3000}">\n]><rss><title>{"&a;" * 9000}</title></rss>',
            None,
            "entities",
        ),
    ],
    ids=["many", "nested", "entities"],
)
async def test_a_small_page_cannot_become_a_huge_payload(feed, server, body, select, message):
    assert message in (await probe(feed, server, Response(body=body), select=select)).meta["error"]


async def test_a_page_may_name_its_own_charset(feed, server):
    page = '<meta charset="gbk"><b>有货</b>'.encode("gbk")
    assert (await probe(feed, server, Response(body=page), select="b")).payload == "有货"


async def test_a_selector_that_matches_nothing_is_a_failed_read(feed, server):
    assert "matches nothing" in (await probe(feed, server, Response(body=PAGE), select="#gone")).meta["error"]


async def test_links_are_absolute_from_the_address_that_answered(feed, server):
    page = '<a href="b?x=1">1</a><a href=" ../c ">2</a><a href="mailto:a@a.test">3</a><a href="//[">4</a>'
    server.script(Response(302, headers={"location": "/news/today/"}), Response(body=page))
    url = server.url.replace("://", "://ada:password@")
    reading = await source("http-poll", url=url, select="a", each=True).probe(feed)
    links = [f"{server.url}/news/today/b?x=1", f"{server.url}/news/c", "mailto:a@a.test", "//["]
    assert [item["href"] for item in reading.payload] == links


@pytest.mark.parametrize(("sent", "is_asked"), [("09:00:01", True), ("09:00:00", False)])
async def test_last_modified_is_sent_back_unless_it_could_hide_a_change(feed, server, sent, is_asked):
    modified = "Sat, 02 Jan 2027 09:00:00 GMT"
    headers = {"last-modified": modified, "date": f"Sat, 02 Jan 2027 {sent} GMT"}
    server.script(
        Response(body="old", headers=headers),
        lambda request: Response(304 if request.headers.get("if-modified-since") == modified else 200, "new"),
    )
    assert (await poll(feed, server, 2))[1].payload == ("old" if is_asked else "new")


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (200, {"x-poll-interval": "600"}),
        (304, {"x-poll-interval": "600"}),
        (
            403,
            {
                "date": "Sun, 09 Sep 2001 01:46:40 GMT",
                "x-ratelimit-remaining": "0",
                "x-ratelimit-reset": "1000000600",
            },
        ),
    ],
)
async def test_the_next_read_waits_as_long_as_the_server_asks(feed, server, status, headers):
    server.script(Response(headers={"etag": "1"}), Response(status, headers=headers))
    before = time.time()
    readings = await poll(feed, server, 2)
    assert before + 600 <= feed.state["not_before"] <= time.time() + 600
    assert ("a wait of 10m" in str(readings[1].meta["error"])) == (status == 403)


async def test_baselines_with_relative_links_are_compared_once_and_then_replaced(feed, server):
    server.script(Response(503), Response(body='<a href="/a">A</a>'))
    feed.state |= source("http-poll", url=server.url, select="a", each=True).state_after_upgrade()
    _, compared, later, *_ = await poll(feed, server, 3, select="a", each=True)
    [learnt] = feed.baselines
    assert [each.payload[0]["href"] for each in (compared, learnt, later)] == ["/a", *[f"{server.url}/a"] * 2]
    assert feed.state == {}
