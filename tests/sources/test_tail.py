import gzip

import pytest

from tests.support.feed import source


@pytest.fixture
def log(folder):
    (folder / "app.log").write_text("old\n")
    return folder / "app.log"


def tailing(feed, path="app.log", **keys):
    return feed.running(source("file-watch", path=path, tail=True, **keys))


def append(path, text, encoding="utf-8"):
    with path.open("ab") as file:
        file.write(text.encode(encoding))


async def test_each_new_whole_line_is_an_event(feed, log):
    append(log, "begun ")
    async with tailing(feed):
        append(log, 'before\r\n\n{"level": "error"}\nhal')
        await feed.wait_for(2)
        append(log, "f\n")
        await feed.wait_for(3)
    assert feed.payloads == ["begun before", {"level": "error"}, "half"]
    assert {each.entity for each in feed.readings} == {str(log)}


async def test_existing_starts_at_the_top_and_a_restart_at_the_saved_place(feed, log):
    async with tailing(feed, existing=True):
        await feed.wait_for(1)
    append(log, "while down\n")
    async with tailing(feed, existing=True):
        await feed.wait_for(2)
    assert feed.payloads == ["old", "while down"]


@pytest.mark.parametrize("path", ["app.log", "app.log*", "."])
@pytest.mark.parametrize("down", [False, True])
async def test_rotation_by_rename_neither_loses_nor_repeats_a_line(feed, log, path, down):
    def rotate():
        append(log, "last\n")
        log.rename(log.with_suffix(".log.1"))
        log.with_suffix(".log.2.gz").write_bytes(gzip.compress(b"older\n" * 9, mtime=0) + b"\n")
        append(log, "first\n")

    if down:
        async with tailing(feed, path):
            pass
        rotate()
    async with tailing(feed, path):
        if not down:
            rotate()
        await feed.wait_for(2)
        append(log.with_suffix(".log.1"), "straggler\n")
        append(log, "second\n")
        await feed.wait_for(4)
        append(log, "end\n")
        await feed.until(lambda: "end" in feed.payloads)
    assert feed.payloads[:2] == ["last", "first"]
    assert sorted(feed.payloads[2:]) == ["end", "second", "straggler"]


@pytest.mark.parametrize("text", ["a\n", "longer than before\n", "\0\0\0\0after a hole\n"])
async def test_a_truncated_log_is_read_from_the_top(feed, log, text):
    async with tailing(feed):
        log.write_text(text)
        await feed.wait_for(1)
    assert feed.payloads == [text.strip("\0\n")]


async def test_a_log_that_an_editor_saves_gives_only_its_new_lines(feed, log):
    async with tailing(feed):
        log.with_suffix(".tmp").write_text("old\nnew\n")
        log.with_suffix(".tmp").replace(log)
        await feed.wait_for(1)
    assert feed.payloads == ["new"]


async def test_a_log_that_appears_later_is_read_from_the_top(feed, log, folder):
    async with tailing(feed, "*.log"):
        append(folder / "new.log", "first\n")
        await feed.wait_for(1)
        (folder / "new.log").unlink()
        await feed.until(lambda: "log:new.log" not in feed.state)
    assert feed.payloads == ["first"]


async def test_a_utf16_log_is_read_by_the_line(feed, log):
    log.write_bytes("old\r\n".encode("utf-16"))
    async with tailing(feed):
        append(log, "错误\r\n", "utf-16-le")
        await feed.wait_for(1)
    assert feed.payloads == ["错误"]


async def test_a_flood_arrives_in_order_and_an_overlong_line_is_reported(feed, log):
    numbers = [str(number) for number in range(3000)]
    async with tailing(feed):
        append(log, "x" * 2_500_000 + "\n" + "y" * 100_000 + "\n" + "\n".join(numbers) + "\n")
        await feed.wait_for(3002)
    assert feed.payloads == [None, "y" * 100_000, *numbers]
    assert "longer than" in feed.readings[0].meta["error"]


async def test_a_probe_gives_the_last_whole_line(feed, log):
    append(log, "newest\npart")
    assert (await source("file-watch", path="app.log", tail=True).probe(feed)).payload == "newest"
