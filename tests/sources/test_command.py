import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sources.lines import BATCH_SIZE, cut_lines
from tests.support.feed import source
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("run", "payload", "ok", "exit_code"),
    [
        ("echo 1.10", "1.10", True, 0),
        (["echo", '{"a": 1}'], {"a": 1}, True, 0),
        (r"printf '\357\273\277a\r\nb\r\n'", "a\nb", True, 0),
        ("true", "", True, 0),
        ("echo inactive; exit 3", "inactive", True, 3),
        ("exit 3", "", False, 3),
        (["./missing"], None, False, None),
    ],
)
async def test_output_and_exit_code_decide_the_reading(feed, run, payload, ok, exit_code):
    reading = await source("command", run=run).probe(feed)
    assert (reading.payload, reading.meta["ok"], reading.meta["exit_code"]) == (payload, ok, exit_code)
    assert (reading.meta["error"] is None) is ok


async def test_it_polls_in_the_workspace(feed):
    async with feed.running(source("command", run="echo >> count; wc -l < count", every="10ms")):
        readings = await feed.wait_for(3)
    assert [(each.payload, each.recurs) for each in readings] == [("1", True), ("2", True), ("3", True)]
    assert (feed.workspace / "count").exists()


async def test_a_time_out_is_a_failed_read(feed):
    reading = await source("command", run="sleep 60", timeout="50ms").probe(feed)
    assert "timed out" in reading.meta["error"]


@pytest.mark.parametrize("stream", [False, True])
async def test_secrets_reach_the_command_but_not_the_event(feed, monkeypatch, stream):
    monkeypatch.setenv("POLL_KEY", "very-secret")
    run = 'echo "${#KEY} $KEY {{ env.POLL_KEY }}"; echo "$KEY" >&2'
    async with feed.running(source("command", run=run, env={"KEY": "{{ env.POLL_KEY }}"}, stream=stream)):
        readings = await feed.wait_for(1 + stream)
    assert readings[0].payload == "11 [redacted] [redacted]"
    assert readings[-1].meta["stderr"] == "[redacted]"
    assert "very-secret" not in repr(readings)


async def test_a_stream_gives_each_line_then_its_exit_and_starts_again(feed):
    run = r"""printf 'a\r\n\n{"b":'; sleep 0.05; printf '1}\nlast'; echo oops >&2; exit 4"""
    async with feed.running(source("command", run=run, stream=True)):
        readings = await feed.wait_for(5)
    assert [each.payload for each in readings] == ["a", {"b": 1}, "last", None, "a"]
    assert readings[3].meta["error"] == "the command exited with 4: oops"
    assert not any(each.recurs for each in readings)


async def test_a_stream_that_cannot_start_is_a_failed_read(feed):
    assert (
        "cannot start" in (await source("command", run=["./missing"], stream=True).probe(feed)).meta["error"]
    )


async def test_an_overlong_line_is_reported_once_and_the_next_is_read(feed):
    run = "head -c 3000000 /dev/zero | tr '\\0' x; head -c 300000 /dev/zero >&2; echo; echo next; sleep 60"
    async with feed.running(source("command", run=run, stream=True)):
        first, second = await feed.wait_for(2)
    assert "longer than" in first.meta["error"]
    assert second.payload == "next"


async def test_a_stream_waits_for_the_store_and_loses_nothing(feed):
    feed.disk_is_free.clear()
    async with feed.running(source("command", run="seq 5000; sleep 60", stream=True)):
        await feed.until(lambda: feed.waits_for_disk)
        assert 0 < len(feed.readings) <= BATCH_SIZE
        assert feed.waits_for_disk == 1
        feed.disk_is_free.set()
        await feed.wait_for(5000)
    assert feed.payloads == [str(number) for number in range(1, 5001)]


async def test_a_stream_ends_with_its_source_and_with_a_probe(feed):
    config = source("command", run="echo $$; sleep 60", stream=True)
    async with feed.running(config):
        await feed.wait_for(1)
    pids = [int(feed.payloads[0]), int((await config.probe(feed)).payload)]
    await until(lambda: not any(map(psutil.pid_exists, pids)))
    assert len(feed.readings) == 1


@given(
    st.lists(st.text("a\u0a00\u0100é🚀", max_size=4)),
    st.integers(1, 7),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
)
@settings(derandomize=True, database=None, deadline=None)
def test_lines_are_the_same_however_the_bytes_arrive(lines, size, encoding):
    data, unread, found = "".join(f"{line}\n" for line in lines).encode(encoding), b"", []
    for start in range(0, len(data), size):
        unread += data[start : start + size]
        cut = cut_lines(unread, False, encoding)
        found, unread = found + cut.lines, unread[cut.used :]
    assert found == lines
