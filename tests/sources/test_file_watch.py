import asyncio
import os
import random
import shutil
import time
from contextlib import AsyncExitStack, suppress

import pytest

from reactor_core.errors import InvalidInput
from sources import watcher as watcher_module
from sources.file_watch.pattern import split_glob
from sources.watcher import Watcher
from tests.support.feed import RecordingFeed, source


def watching(feed, path, **keys):
    return feed.running(source("file-watch", **{"path": path, "settle": "30ms", **keys}))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def swap_link(link, target):
    link.with_name("..new").symlink_to(target)
    link.with_name("..new").replace(link)


def seen(readings):
    return [(each.meta["change"], each.meta["name"], each.payload) for each in readings]


async def test_what_is_there_is_the_baseline_and_a_change_is_an_event(feed, folder):
    write(folder / "deploy.json", '{"version": 1}')
    async with watching(feed, "deploy.json"):
        assert ([each.payload for each in feed.baselines], feed.readings) == ([{"version": 1}], [])
        write(folder / "deploy.json", '{"version": 2}')
        [reading] = await feed.wait_for(1)
    path = str(folder / "deploy.json")
    assert (reading.payload, reading.entity, reading.recurs) == ({"version": 2}, path, False)
    assert reading.meta == {
        "ok": True,
        "path": path,
        "name": "deploy.json",
        "size": 14,
        "change": "modified",
        "error": None,
    }


async def test_existing_files_are_events_once_when_asked_for(feed, folder):
    write(folder / "in/a", "1")
    async with watching(feed, "in", existing=True):
        await feed.wait_for(1)
    async with watching(feed, "in", existing=True):
        write(folder / "in/b", "2")
        await feed.wait_for(2)
    assert (seen(feed.readings), feed.baselines) == ([("created", "a", "1"), ("created", "b", "2")], [])


@pytest.mark.parametrize("path", ["cfg", "."])
async def test_each_save_by_rename_is_one_event_and_the_temporary_file_none(feed, folder, path):
    write(folder / "cfg", "0")
    async with watching(feed, path):
        for count, temporary in enumerate(["cfg.tmp", ".cfg.swp", "cfg.Xy12z"], 1):
            write(folder / temporary, str(count))
            (folder / temporary).replace(folder / "cfg")
            await feed.wait_for(count)
    assert seen(feed.readings) == [("modified", "cfg", text) for text in "123"]


@pytest.mark.parametrize("path", ["cfg", "."])
async def test_a_swapped_symlink_is_followed(feed, folder, path):
    for version in "012":
        write(folder / f"..v{version}/cfg", version)
    (folder / "..data").symlink_to("..v0")
    (folder / "cfg").symlink_to("..data/cfg")
    async with watching(feed, path):
        for count in (1, 2):
            swap_link(folder / "..data", f"..v{count}")
            shutil.rmtree(folder / f"..v{count - 1}")
            await feed.wait_for(count)
        write(folder / "..v2/cfg", "3")
        await feed.wait_for(3)
    assert seen(feed.readings) == [("modified", "cfg", text) for text in "123"]


async def test_a_file_written_in_five_chunks_is_one_event(feed, folder):
    async with watching(feed, "out.txt", settle="600ms"):
        with (folder / "out.txt").open("wb", buffering=0) as file:
            for chunk in b"abcde":
                file.write(bytes([chunk]))
                await asyncio.sleep(0.05)
        await feed.wait_for(1)
    assert feed.payloads == ["abcde"]


async def test_half_written_json_gets_time_before_it_is_a_failed_read(feed, folder):
    async with watching(feed, "."):
        write(folder / "slow.json", '{"a":')
        write(folder / "broken.json", '{"a":')
        await asyncio.sleep(0.15)
        write(folder / "slow.json", '{"a": 1}')
        readings = await feed.wait_for(2)
    assert {each.meta["name"]: each.meta["ok"] for each in readings} == {
        "slow.json": True,
        "broken.json": False,
    }


async def test_a_file_whose_folder_appears_later_is_seen_against_an_empty_baseline(feed, folder):
    async with watching(feed, "a/b/c.json"):
        write(folder / "a/b/c.json", "[1]")
        await feed.wait_for(1)
    assert seen(feed.readings) == [("created", "c.json", [1])]
    assert [(each.payload, each.entity) for each in feed.baselines] == [(None, feed.readings[0].entity)]


@pytest.mark.parametrize("path", ["a", "a/b", "a/b/c", "a/*/c"])
async def test_a_folder_that_is_removed_and_made_again_is_still_watched(feed, folder, path):
    write(folder / "a/b/c", "0")
    async with watching(feed, path):
        shutil.rmtree(folder / "a")
        write(folder / "a/b/c", "1")
        await feed.wait_for(1)
        await asyncio.sleep(0.15)
        write(folder / "a/b/c", "2")
        await feed.wait_for(2)
    assert feed.payloads == ["1", "2"]


async def test_a_renamed_folder_moves_its_files_and_stays_watched(feed, folder):
    write(folder / "a/b/c", "1")
    async with watching(feed, ".", changes=["created", "modified", "deleted"]):
        (folder / "a").rename(folder / "z")
        assert sorted(seen(await feed.wait_for(2))) == [("created", "z/b/c", "1"), ("deleted", "a/b/c", None)]
        write(folder / "z/b/c", "2")
        assert seen(await feed.wait_for(3))[2] == ("modified", "z/b/c", "2")


async def test_changes_made_while_the_daemon_was_down_are_events(feed, folder):
    for name in ("changed", "gone", "touched"):
        write(folder / name, "1")
    keys = {"changes": ["created", "modified", "deleted"]}
    async with watching(feed, ".", **keys):
        pass
    write(folder / "changed", "2")
    write(folder / "touched", "1")
    write(folder / "new", "3")
    (folder / "gone").unlink()
    async with watching(feed, ".", **keys):
        await feed.wait_for(3)
        write(folder / "z-marker", "end")
        await feed.until(lambda: "end" in feed.payloads)
    assert sorted(seen(feed.readings)) == [
        ("created", "new", "3"),
        ("created", "z-marker", "end"),
        ("deleted", "gone", None),
        ("modified", "changed", "2"),
    ]


async def test_noise_is_no_event(feed, folder):
    write(folder / "same", "1")
    write(folder / "gone", "1")
    async with watching(feed, "."):
        (folder / "same").touch()
        (folder / "gone").unlink()
        for name in (".git/index", "a~", ".a.swp", "#a#", "~$a.docx", "a.crdownload", "4913"):
            write(folder / name, "x")
        os.mkfifo(folder / "pipe")
        write(folder / ".hidden", "first")
        await feed.wait_for(1)
        # The noise is older than the first marker, so it has settled and been looked at before the second.
        write(folder / ".hidden", "end")
        await feed.until(lambda: "end" in feed.payloads)
    assert feed.payloads == ["first", "end"]


async def test_a_change_that_is_not_asked_for_still_teaches_the_baseline(feed, folder):
    async with watching(feed, ".", changes="modified"):
        write(folder / "a", "1")
        await feed.until(lambda: feed.baselines)
        write(folder / "a", "2")
        await feed.wait_for(1)
    assert (seen(feed.baselines), seen(feed.readings)) == ([("created", "a", "1")], [("modified", "a", "2")])


async def test_reactors_home_is_left_out_unless_the_path_is_inside_it(feed, folder, services):
    write(services.home / "inbox/a", "private")
    (folder / "link").symlink_to(services.home / "inbox/a")
    async with watching(feed, ".."):
        assert [(each.meta["name"], each.meta["ok"], each.payload) for each in feed.baselines] == [
            ("work/link", False, None)
        ]
    assert (await source("file-watch", path="../home/inbox").probe(feed)).payload == "private"


@pytest.mark.parametrize("tail", [False, True])
async def test_a_fifo_is_a_failed_read_and_never_hangs(feed, folder, tail):
    os.mkfifo(folder / "pipe")
    async with feed.running(source("file-watch", path="pipe", tail=tail)):
        assert "not a regular file" in feed.readings[0].meta["error"]


@pytest.mark.parametrize("tail", [False, True])
@pytest.mark.parametrize("path", ["link", "../outside/a", "../outside", "../outside/*", ".", "folder-link/a"])
async def test_an_agents_rule_reads_nothing_outside_its_workspace(feed, folder, services, path, tail):
    write(folder.parent / "outside/a", "private\n")
    (folder / "link").symlink_to("../outside/a")
    (folder / "folder-link").symlink_to("../outside")
    feed.sandbox = services.sandbox("rule", folder)
    config = source("file-watch", path=path, existing=True, tail=tail)
    async with feed.running(config):
        await feed.wait_for(1)
    for reading in (*feed.readings, await config.probe(feed)):
        assert (reading.payload, reading.meta["size"]) == (None, None)
        assert "only inside its workspace" in reading.meta["error"]


async def test_an_agents_rule_reads_inside_its_workspace(feed, folder, services):
    write(folder / "a/b", "open")
    feed.sandbox = services.sandbox("rule", folder)
    assert (await source("file-watch", path="a").probe(feed)).payload == "open"


async def test_a_name_that_is_not_utf8_is_reported_and_stops_nothing(feed, folder):
    async with watching(feed, "."):
        try:
            write(folder / os.fsdecode(b"caf\xe9"), "1")
        except OSError:
            pytest.skip("this file system takes only UTF-8 names")
        await feed.wait_for(1)
    async with watching(feed, "."):
        write(folder / "next", "2")
        await feed.wait_for(2)
    assert seen(feed.readings) == [("created", r"caf\xe9", "1"), ("created", "next", "2")]


async def test_a_sweep_finds_a_change_that_nothing_announces(feed, folder, monkeypatch):
    monkeypatch.setattr(Watcher, "sweep_interval", 0.05)
    write(folder / "a/file", "1")
    os.link(folder / "a/file", folder / "other-name")
    async with watching(feed, "a/file"):
        write(folder / "other-name", "2")
        assert (await feed.wait_for(1))[0].payload == "2"


async def test_no_change_is_lost_while_other_watches_come_and_go(services, watcher, folder, monkeypatch):
    monkeypatch.setattr(watcher_module, "_GROUP_SIZE", 8)
    feeds = [RecordingFeed(services, watcher, folder) for _ in range(12)]
    async with AsyncExitStack() as stack:
        for number, feed in enumerate(feeds):
            (folder / f"{number}/brief").mkdir(parents=True)
            await stack.enter_async_context(watching(feed, f"{number}/file"))
            async with watching(RecordingFeed(services, watcher, folder), f"{number}/brief"):
                write(folder / f"{number}/file", str(number))
        for feed in feeds:
            await feed.wait_for(1)
    assert [feed.payloads for feed in feeds] == [[str(number)] for number in range(12)]


async def test_a_burst_of_files_in_new_folders_gives_one_event_each(feed, folder):
    names = sorted(f"{number % 7}/{number % 3}/{number}" for number in range(700))
    async with watching(feed, "."):
        await asyncio.to_thread(lambda: [write(folder / name, name) for name in names])
        await feed.wait_for(len(names))
    assert sorted(feed.payloads) == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "payload"),
    [
        ("A.JSON", '{\n"名": 1}\n', {"名": 1}),
        ("a.Yml", "on: no\nat: 18:00\n", {"on": "no", "at": "18:00"}),
        (
            "a.toml",
            "day = 2027-01-02\nx = inf\n[t]\nn = 1\n",
            {"day": "2027-01-02", "x": "inf", "t": {"n": 1}},
        ),
        ("VERSION", "1.10\n", "1.10"),
        ("a.txt", "a\nb\n", "a\nb"),
        ("state", '{"a": 1}\n', {"a": 1}),
    ],
)
async def test_a_file_as_windows_saves_it_reads_the_same(feed, folder, name, text, payload, encoding):
    (folder / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert (await source("file-watch", path=name).probe(feed)).payload == payload


@pytest.mark.parametrize(
    ("name", "data", "ok"),
    [
        ("a.png", b"\x89PNG\0", True),
        ("a.pdf", b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj", True),
        ("big.txt", b"x" * 5_000_000, True),
        ("a.json", b"", False),
        ("a.yaml", b"a: [", False),
        ("a.toml", b"a = ", False),
        ("a.toml", b"a = " + b"[" * 5000, False),
    ],
    ids=range(7),
)
async def test_a_file_that_cannot_be_parsed_has_no_payload(feed, folder, name, data, ok):
    (folder / name).write_bytes(data)
    reading = await source("file-watch", path=name).probe(feed)
    assert (reading.payload, reading.meta["ok"], reading.meta["size"]) == (None, ok, len(data))


async def test_a_probe_redacts_saves_nothing_and_names_a_missing_file(feed, folder, services):
    with pytest.raises(InvalidInput, match="no file at a yet"):
        await source("file-watch", path="a").probe(feed)
    services.environment.protect("very-secret")
    write(folder / "a", "key=very-secret")
    assert (await source("file-watch", path="a").probe(feed)).payload == "key=[redacted]"
    assert feed.state == {}


@pytest.mark.parametrize(
    ("glob", "matching", "other"),
    [
        ("*.json", ["a.json", "B.JSON"], ["d/a.json", ".a.json", "a.json~", "a.jsonl"]),
        ("**/*.{yml,yaml}", ["a.yml", "d/e/a.yaml"], [".git/a.yml", "a.json"]),
        ("*/logs/**", ["a/logs/x", "a/logs/y/z"], ["a/logs", "logs/x", "a/b/logs/x"]),
        ("report-?[0-9].csv", ["report-a1.csv"], ["report-1.csv", "Report-a1.csv"]),
        ("*.tmp", ["a.tmp"], ["a"]),
        (".*", [".env"], ["env", ".git"]),
    ],
)
def test_a_glob_matches_as_in_a_shell(folder, glob, matching, other):
    root, pattern = split_glob(folder, f"in/{glob}")
    assert root == folder / "in"
    assert [name for name in matching + other if pattern.matches(name)] == matching


async def test_a_name_with_brackets_is_no_glob_if_it_exists(feed, folder):
    write(folder / "[id]/page", "1")
    assert (await source("file-watch", path="[id]/*").probe(feed)).payload == "1"


@pytest.mark.parametrize("seed", range(3))
async def test_after_any_churn_the_events_add_up_to_what_is_on_disk(feed, folder, seed):
    chance = random.Random(seed)

    def somewhere():
        return folder.joinpath(*chance.choices("ab", k=chance.randint(1, 3)))

    def churn():
        for step in range(150):
            with suppress(OSError):
                match chance.randrange(6):
                    case 0:
                        shutil.rmtree(somewhere())
                    case 1:
                        somewhere().rename(somewhere())
                    case 2:
                        (somewhere() / "f").unlink()
                    case _:
                        write(somewhere() / "f", str(step))
            time.sleep(chance.choice([0, 0, 0, 0.02]))

    def reported():
        latest = {each.entity: each.payload for each in feed.readings}
        return {path: payload for path, payload in latest.items() if payload is not None}

    async with watching(feed, ".", changes=["created", "modified", "deleted"]):
        await asyncio.to_thread(churn)
        files = list(folder.rglob("f"))
        await feed.until(lambda: reported() == {str(path): path.read_text() for path in files})
        for path in files:
            write(path, "last")
        await feed.until(lambda: reported() == dict.fromkeys(map(str, files), "last"))
    assert files
