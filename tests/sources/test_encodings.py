import pytest
from pydantic import ValidationError

from reactor_core.limits import Limits
from reactor_core.media import media_of
from sources.webhook.body import read_other
from tests.support.feed import source
from tests.support.http_server import HttpServer, Response

CSV = "name\nMüller €"


@pytest.fixture(scope="module")
def server():
    with HttpServer() as server:
        yield server


async def polled(feed, server, body, content_type, **keys):
    server.script(Response(body=body, headers={"content-type": content_type}))
    return await source("http-poll", url=server.url, **keys).probe(feed)


@pytest.mark.parametrize("content_type", ["application/rss+xml", "text/plain", "text/xml; charset=Shift_JIS"])
async def test_a_shift_jis_feed_has_the_letters_that_a_browser_shows(feed, server, content_type):
    rss = '<?xml version="1.0" encoding="Shift_JIS"?>'
    rss += "<rss><channel><item><title>新製品①</title></item></channel></rss>"
    reading = await polled(feed, server, rss.encode("cp932"), content_type)
    assert reading.payload["items"][0]["title"] == "新製品①"


@pytest.mark.parametrize(
    ("text", "saved_as", "content_type"),
    [
        ('<meta charset="gb2312">有货', "gbk", "text/html"),
        ("有货", "utf-16", "text/plain"),
        ("有货", "utf-8-sig", "text/plain; charset=iso-8859-1"),
        ("“5 €”", "cp1252", "text/plain; charset=iso-8859-1"),
        ('Only a page declares: <meta charset="gbk">', "utf-8", "text/plain"),
    ],
)
async def test_what_a_reply_declares_comes_before_the_key(feed, server, text, saved_as, content_type):
    reading = await polled(feed, server, text.encode(saved_as), content_type, encoding="koi8-r")
    assert (reading.payload, reading.meta.get("encoding_warning")) == (text, None)


async def test_a_meta_tag_in_other_text_changes_nothing(feed, server):
    text = '<meta charset="windows-1252"> in a mail from Müller'
    assert (await polled(feed, server, text.encode(), "text/plain")).payload == text


@pytest.mark.parametrize("kind", ["http-poll", "command", "stream", "file", "tail"])
async def test_text_that_declares_nothing_is_read_with_the_key_or_names_it(feed, server, folder, kind):
    data = f"{CSV}\n".encode("cp1252")
    (folder / "a.csv").write_bytes(data)
    server.script(Response(body=data, headers={"content-type": "text/csv"}))
    kind, keys = {
        "http-poll": ("http-poll", {"url": server.url}),
        "command": ("command", {"run": "cat a.csv"}),
        "stream": ("command", {"run": "tail -n 1 a.csv", "stream": True}),
        "file": ("file-watch", {"path": "a.csv"}),
        "tail": ("file-watch", {"path": "a.csv", "tail": True}),
    }[kind]
    unset, named, accepted = [
        await source(kind, **keys, encoding=encoding).probe(feed) for encoding in (None, "Latin1", "utf-8")
    ]
    assert unset.meta["ok"] and unset.payload.endswith("M\ufffdller \ufffd")
    assert "encoding: windows-1252" in unset.meta["encoding_warning"]
    assert named.payload.endswith("Müller €")
    assert "encoding_warning" not in named.meta | accepted.meta


@pytest.mark.parametrize("body", ["its own \ufffd".encode(), b"\x89PNG\0\xff"])
async def test_no_warning_is_given_where_no_letter_was_lost(feed, server, body):
    assert "encoding_warning" not in (await polled(feed, server, body, "text/plain")).meta


@pytest.mark.parametrize(("saved", "text"), [(b"a\rb\r", "a\nb"), (b"a\0\nb", "a\0\nb")])
async def test_an_odd_export_is_still_text(feed, folder, saved, text):
    (folder / "a.csv").write_bytes(saved)
    assert (await source("file-watch", path="a.csv").probe(feed)).payload == text


def test_each_part_of_a_delivered_form_may_declare_its_charset():
    form = "multipart/form-data; boundary=b"
    head = b'--b\r\nContent-Disposition: form-data; name="who"\r\nContent-Type: text/plain; charset=latin1'
    body = head + b"\r\n\r\nM\xfcller\r\n--b--"
    assert read_other(body, media_of(form), form, Limits()) == {"who": "Müller"}


@pytest.mark.parametrize("name", ["ansi", "zlib", "iso-2022-kr"])
def test_an_unknown_encoding_is_a_mistake(name):
    with pytest.raises(ValidationError, match="not a known encoding"):
        source("command", run="true", encoding=name)
