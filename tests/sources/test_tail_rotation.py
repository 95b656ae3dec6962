"""Logs that are rotated, packed or deleted with lines unread."""

import gzip
import lzma
import os
import random
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from sources.file_watch import cursors
from tests.support.feed import source


@pytest.fixture
def log(folder):
    (folder / "app.log").write_text("old\n")
    return folder / "app.log"


def tailing(feed, path="app.log"):
    return feed.running(source("file-watch", path=path, tail=True))


@asynccontextmanager
async def unread(feed, down, path="app.log"):
    """The block's changes come between two looks. Afterwards, the source runs until it has read `end`."""

    async def read_to_end():
        await feed.until(lambda: "end" in feed.payloads)

    async with tailing(feed, path):
        if not down:
            yield
            await read_to_end()
    if down:
        yield
        async with tailing(feed, path):
            await read_to_end()


def append(path, *lines):
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def pack(path, ending=".gz"):
    compress = {".gz": gzip.compress, ".xz": lzma.compress}[ending]
    path.with_name(path.name + ending).write_bytes(compress(path.read_bytes()))
    shutil.copystat(path, path.with_name(path.name + ending))
    path.unlink()


def rotate(log, ending=".gz"):
    """As logrotate does, with `compress` and `create`."""
    for number in range(len(list(log.parent.glob(f"*{ending}"))), 0, -1):
        log.with_name(f"app.log.{number}{ending}").rename(log.with_name(f"app.log.{number + 1}{ending}"))
    pack(log.rename(log.with_name("app.log.1")), ending)
    log.touch()


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize(("path", "ending"), [("app.log", ".gz"), ("app.log", ".xz"), (".", ".gz")])
async def test_logs_that_were_rotated_and_packed_are_read_in_order(feed, log, down, path, ending):
    rotate(log, ending)
    append(log, *["read before" * 10] * 30)
    lines = [f"line {number}" for number in range(900)]
    async with unread(feed, down, path):
        for first in (0, 300, 600):
            append(log, *lines[first : first + 300])
            rotate(log, ending)
        append(log, "end")
    assert (feed.payloads, feed.losses) == ([*lines, "end"], [])


async def test_a_rotated_log_is_read_although_it_has_the_inode_of_a_packed_one(feed, log):
    first = log.with_name("app.log.1")
    async with tailing(feed):
        append(log, "one")
        await feed.until(lambda: "one" in feed.payloads)
        log.rename(first)
        append(log, "two")
        await feed.until(lambda: "two" in feed.payloads)
    async with unread(feed, down=True):
        pack(shutil.copy2(first, log.with_name("app.log.3")))
        pack(log.rename(log.with_name("app.log.2")))
        first.write_text("three\n")
        append(log, "end")
    assert (feed.payloads, feed.losses) == (["one", "two", "three", "end"], [])


async def test_an_empty_log_that_was_filled_and_packed_during_downtime_is_read(feed, log):
    rotate(log)
    async with unread(feed, down=True):
        append(log, "only line")
        rotate(log)
        append(log, "end")
    assert (feed.payloads, feed.losses) == (["only line", "end"], [])


@pytest.mark.parametrize("down", [False, True])
async def test_the_lines_that_copytruncate_moved_are_read_from_the_copy(feed, log, down):
    async with unread(feed, down):
        append(log, "moved")
        shutil.copy(log, log.with_name("app.log.1"))
        log.write_text("end\n")
    assert (feed.payloads, feed.losses) == (["moved", "end"], [])


@pytest.mark.parametrize("whole_folder", [False, True])
async def test_a_deleted_log_is_read_to_its_last_letter_and_then_closed(feed, log, folder, whole_folder):
    lines = [str(number) for number in range(600)]
    async with tailing(feed):
        append(log, *lines)
        with log.open("a") as file:
            file.write("no line end")
        shutil.rmtree(folder) if whole_folder else log.unlink()
        await feed.until(lambda: "no line end" in feed.payloads)
        assert cursors._open_count._count == 0
        if whole_folder:  # Until it is back, the log may only have been rotated.
            folder.mkdir()
        await feed.until(lambda: "log:" not in feed.state)
    assert (feed.payloads, feed.losses) == ([*lines, "no line end"], [])


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("left", ["renamed", "packed", "deleted"])
@pytest.mark.parametrize("returns", [False, True])
async def test_a_log_that_came_and_was_rotated_while_there_was_none_is_read(feed, log, down, left, returns):
    def come_and_go():
        append(log, "unseen")
        log.rename(log.with_name("app.log-20300102"))
        if returns:
            append(log, "end")

    async with tailing(feed):
        append(log, "last")
        await feed.until(lambda: feed.payloads)
        with log.open("a") as file:
            file.write("unended")
        rotated = log.rename(log.with_name("app.log-20300101"))
        {"renamed": Path.stat, "packed": pack, "deleted": Path.unlink}[left](rotated)
        await feed.until(lambda: "unended" in feed.payloads)  # It has given up waiting for the name.
        if not down:
            come_and_go()
            await feed.until(lambda: len(feed.payloads) >= 3 + returns)
    if down:
        come_and_go()
        async with tailing(feed):
            await feed.until(lambda: len(feed.payloads) >= 3 + returns)
    assert (feed.payloads, feed.losses) == (["last", "unended", "unseen", *["end"] * returns], [])


async def test_a_new_log_that_begins_like_the_deleted_one_hides_none_of_its_lines(feed, log):
    async with unread(feed, down=False):
        append(log, "crash")
        log.unlink()
        append(log, "old", "end")
    assert feed.payloads == ["crash", "end"]


@pytest.mark.parametrize("path", ["app.log", "*.log"])
async def test_the_owner_is_told_of_a_log_that_was_deleted_during_downtime(feed, log, folder, path):
    append(folder / "finished.log", "long ago")
    os.utime(folder / "finished.log", (1, 1))
    async with tailing(feed, path):
        pass
    (folder / "finished.log").unlink()
    append(log, "lost")
    log.unlink()
    append(log, "new")
    async with tailing(feed, path):
        await feed.until(lambda: feed.readings and "log:finished.log" not in feed.state)
    assert (feed.payloads, [str(log) in loss for loss in feed.losses]) == (["new"], [True])


async def test_another_workers_log_is_not_taken_for_a_rotated_one(feed, log):
    async with unread(feed, down=True):
        append(log, "mine")
        log.rename(log.with_name("app-2027-01-02.log"))
        append(log.with_name("app-2027-01-03.log"), "also mine")
        append(log.with_name("app-2.log"), "another's")
        append(log, "end")
    assert feed.payloads == ["mine", "also mine", "end"]


async def test_logs_past_the_limit_on_open_files_are_still_followed(feed, folder, monkeypatch):
    monkeypatch.setattr(cursors, "_MAX_OPEN_LOGS", 2)
    for name in "abcde":
        append(folder / f"{name}.log", f"old {name}")
    async with tailing(feed, "*.log"):
        assert cursors._open_count._count == 2
        append(folder / "e.log", "busy")
        await feed.wait_for(1)
        append(folder / "e.log", "unread")
        (folder / "e.log").unlink()
        await feed.wait_for(2)
    assert (feed.payloads, cursors._open_count._count) == (["busy", "unread"], 0)


@pytest.mark.parametrize("seed", range(3))
async def test_through_any_rotations_and_restarts_each_line_comes_once_and_in_order(feed, log, seed):
    chance, lines = random.Random(seed), []

    def write_and_rotate():
        for _ in range(chance.randint(1, 3)):
            new = [f"line {len(lines) + number}" for number in range(chance.choice([1, 5, 400]))]
            append(log, *new)
            lines.extend(new)
            if chance.random() < 0.6:
                rotate(log)

    for _ in range(4):
        async with tailing(feed):
            for _ in range(3):
                write_and_rotate()
                await feed.wait_for(len(lines))
        write_and_rotate()
    async with tailing(feed):
        await feed.wait_for(len(lines))
    assert (feed.payloads, feed.losses) == (lines, [])


async def test_a_cursor_of_release_0_1_0_is_followed_into_the_archive(feed, log):
    rotate(log)
    append(log, "read")
    feed.state = {"started": True, "log:": [[log.stat().st_ino, 5, cursors.mark_of(b"read\n"), False]]}
    append(log, "unread")
    rotate(log)
    append(log, "end")
    async with tailing(feed):
        await feed.until(lambda: "end" in feed.payloads)
    assert (feed.payloads, feed.losses) == (["unread", "end"], [])
