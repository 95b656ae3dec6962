"""Files and folders that are away, out of reach, or really gone."""

import shutil
import subprocess

import pytest

from sources.file_watch.absences import Absences
from tests.support.feed import source

ALL = ["created", "modified", "deleted"]
NEVER = 3600


@pytest.fixture
def inbox(folder):
    for name in ("a", "sub/b"):
        (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "in" / name).write_text(f"old {name}\n")
    return folder / "in"


def watching(feed, path="in", tail=False, changes=ALL):
    keys = {"tail": True} if tail else {"settle": "10ms", "changes": changes}
    return feed.running(source("file-watch", path=path, **keys))


def news(feed):
    good = (each for each in feed.readings if each.meta["ok"] and not str(each.payload).startswith("marker"))
    return [(each.meta["change"], each.meta["name"], each.payload) for each in good]


async def catch_up(feed, marker):
    """What happened before the first marker has settled, and been looked at, before the second."""
    for _ in range(2):
        text = f"marker {len(feed.readings)}"
        marker.write_text(f"{text}\n")
        await feed.until(lambda text=text: text in feed.payloads)


async def failure(feed):
    await feed.until(lambda: any(not each.meta["ok"] for each in feed.readings))
    return next(each.meta["error"] for each in feed.readings if not each.meta["ok"])


@pytest.mark.parametrize("tail", [False, True])
@pytest.mark.parametrize("path", ["in", "in/**/*", "in/a"])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_folder_that_is_away_fails_the_source_and_replays_nothing(feed, inbox, path, tail, restart):
    async def come_back():
        assert "in is missing" in await failure(feed)
        shutil.copytree(inbox.with_name("away"), inbox.with_name("copy"))
        inbox.with_name("copy").rename(inbox)
        await feed.until(lambda: feed.health[-1:] == [None])
        await catch_up(feed, inbox / "a")

    async with watching(feed, path, tail):
        inbox.rename(inbox.with_name("away"))
        if not restart:
            await come_back()
    if restart:
        async with watching(feed, path, tail):
            await come_back()
    assert (news(feed), feed.losses) == ([], [])


@pytest.mark.parametrize("tail", [False, True])
async def test_a_file_that_was_made_again_just_before_its_folder_left_is_no_event(feed, inbox, tail):
    async with watching(feed, tail=tail):
        (inbox / "a").unlink()
        (inbox / "a").write_text("old a\n")
        away = inbox.rename(inbox.with_name("away"))
        await failure(feed)
        await feed.until(lambda: any(feed.health))
        away.rename(inbox)
        await catch_up(feed, inbox / "z")
    assert (news(feed), feed.losses) == ([], [])


async def test_what_changed_while_the_folder_was_away_is_told(feed, inbox):
    async with watching(feed):
        away = inbox.rename(inbox.with_name("away"))
        await failure(feed)
        (away / "a").write_text("new")
        (away / "sub/b").unlink()
        away.rename(inbox)
        await feed.until(lambda: len(news(feed)) == 2)
    assert sorted(news(feed)) == [("deleted", "sub/b", None), ("modified", "a", "new")]


@pytest.mark.parametrize(("path", "names"), [("in", ["a", "sub/b"]), ("in/a", ["a"])])
async def test_files_that_are_removed_with_their_folder_are_told_as_deleted(feed, inbox, path, names):
    async with watching(feed, path):
        shutil.rmtree(inbox)
        await feed.until(lambda: len(news(feed)) == len(names))
    assert sorted(news(feed)) == [("deleted", name, None) for name in names]


@pytest.mark.parametrize("tail", [False, True])
async def test_files_that_come_back_as_they_were_are_no_event(feed, inbox, tail, monkeypatch):
    monkeypatch.setattr(Absences, "grace", NEVER)
    async with watching(feed, tail=tail):
        (inbox / "a").unlink()
        (inbox / "sub").rename(inbox.with_name("sub"))
        await catch_up(feed, inbox / "z")
        (inbox / "a").write_text("old a\n")
        inbox.with_name("sub").rename(inbox / "sub")
        await catch_up(feed, inbox / "z")
    assert news(feed) == []


@pytest.mark.parametrize(("before", "after"), [("first job", "next job"), ("", "")])
async def test_another_file_or_a_new_flag_under_a_used_name_is_created(
    feed, inbox, monkeypatch, before, after
):
    monkeypatch.setattr(Absences, "grace", NEVER)
    (inbox / "a").write_text(before)
    async with watching(feed):
        (inbox / "a").unlink()
        await catch_up(feed, inbox / "z")
        (inbox / "a").write_text(after)
        await feed.until(lambda: len(news(feed)) == 2)
    assert news(feed) == [("deleted", "a", None), ("created", "a", after)]


async def test_an_equal_file_is_news_again_after_it_was_really_deleted(feed, inbox):
    async with watching(feed, changes="created"):
        (inbox / "a").unlink()
        await feed.until(lambda: "file:a" not in feed.state)
        (inbox / "a").write_text("old a\n")
        await feed.wait_for(1)
    assert news(feed) == [("created", "a", "old a")]


@pytest.mark.parametrize("tail", [False, True])
async def test_a_file_that_cannot_be_read_for_a_while_is_not_replayed(feed, inbox, tail):
    async with watching(feed, tail=tail):
        kept = inbox.with_name("kept")
        kept.hardlink_to(inbox / "a")
        inbox.with_name("loop").symlink_to("a")  # Unlike a mode, it also stops root.
        inbox.with_name("loop").replace(inbox / "a")
        assert "in/a: the file cannot be read" in await failure(feed)
        kept.replace(inbox / "a")
        await feed.until(lambda: feed.health[-1:] == [None])
        await catch_up(feed, inbox / "z")
    assert news(feed) == []


@pytest.mark.parametrize("tail", [False, True])
async def test_files_that_leave_with_a_branch_are_no_event_when_it_returns(feed, folder, inbox, tail):
    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    git("init", "-b", "without")
    git("commit", "--allow-empty", "-m", "first")
    git("switch", "-c", "with")
    git("add", ".")
    git("commit", "-m", "files")
    (inbox / "z").write_text("untracked\n")
    async with watching(feed, tail=tail, changes=["created", "modified"]):
        git("switch", "without")
        await feed.until(lambda: str(feed.state).count("on-branch" if tail else "absent") == 2)
    async with watching(feed, tail=tail, changes=["created", "modified"]):
        git("switch", "with")
        await catch_up(feed, inbox / "y")  # A known log may not be open yet, and must not be emptied.
    assert (news(feed), feed.losses) == ([], [])
