"""`reactor backtest`: given and recorded events, and that it decides as the daemon does."""

import json
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.daemon import ENDED, eventually
from tests.support.drafts import leaf, rule, save
from tests.support.model import ScriptedModel, each_conversation, say

HIGH = leaf("$.n", "gt", 1)


def replay(command, document, lines):
    data = lines if isinstance(lines, bytes) else "\n".join(map(json.dumps, lines)).encode()
    Path("events.jsonl").write_bytes(data)
    return command("backtest", save("draft.json", document), "--events", "events.jsonl", "--json")


def at(minute, **payload):
    return {"time": f"2030-01-01T09:{minute:02}:00Z", "payload": payload}


def test_given_events_show_when_it_fires_and_what_guards_block(command):
    events = [at(0, n=2), at(1, n=0), at(2, n=2), at(3, n=2), at(30, n=2)]
    (report,) = replay(command, rule(HIGH, guards={"cooldown": "10m"}), events).json
    assert (report["rule"], report["events"], report["runs"]) == ("r", 5, 3)
    assert report["blocked_by"] == {"superseded": 1}
    assert [(each["time"][11:16], each["event"]) for each in report["fired"]] == [
        ("09:00", "line 1"),
        ("09:10", "line 4"),
        ("09:30", "line 5"),
    ]
    assert "fired 3 times" in command("backtest", "draft.json", "--events", "events.jsonl").out


def test_silence_fires_in_a_gap_and_not_after_the_last_line(command):
    (report,) = replay(command, rule(silence="10m"), [at(0), at(5), at(40)]).json
    assert [(each["time"][11:16], each["event"]) for each in report["fired"]] == [("09:15", None)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_is_saved(command, encoding):
    (report,) = replay(
        command, rule(HIGH), '{"n": 2}\r\n\r\n  {"n": 0} \r\n{"n": 3}\r\n\r\n'.encode(encoding)
    ).json
    assert (report["events"], [each["event"] for each in report["fired"]]) == (3, ["line 1", "line 4"])


def test_standard_input_serves_every_rule_of_the_file(command):
    file = save("two.json", [rule(HIGH), rule(name="all")])
    reports = command("backtest", file, "--events", "-", "--json", stdin=b'{"n": 2}\n{"n": 0}\n').json
    assert [(each["rule"], each["runs"]) for each in reports] == [("r", 1), ("all", 2)]


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ({"payload": {"n": 2}}, "$.n"),
        ({"time": 1900000000000, "payload": {"n": 2}, "meta": {}}, "$.n"),
        ({"id": "evt-1", "time": "2030-01-01 09:00", "payload": {"n": 2}, "meta": {}}, "$.n"),
        ({"time": "lunch", "n": 2}, "$.n"),
        ({"type": "push", "payload": {"n": 2}}, "$.payload.n"),
        ({"payload": {"payload": {"n": 2}}}, "$.payload.n"),
        ([2], "$[0]"),
    ],
)
def test_a_line_is_an_envelope_only_if_it_has_nothing_else(command, line, path):
    assert replay(command, rule(leaf(path, "eq", 2)), [line]).json[0]["runs"] == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{n: 2}", "not valid JSON"),
        ('{"time": "noon", "payload": 1}', '"time" must be'),
        ('{"time": true, "payload": 1}', '"time" must be'),
        ('{"payload": 1, "meta": 3}', '"meta" must be'),
        (json.dumps(at(1)), "oldest first"),
    ],
)
def test_a_bad_line_is_named(command, line, words):
    done = replay(command, rule(), f"{json.dumps(at(2))}\n\n{line}\n".encode())
    assert (done.code, "events.jsonl:3: " in done.err) == (1, True)
    assert words in json.loads(done.err)["error"]


def test_events_without_times_come_at_a_polls_own_pace(command):
    poll = rule(source={"kind": "command", "run": "true", "every": "4m"}, guards={"cooldown": "10m"})
    (report,) = replay(command, poll, [{}] * 7).json
    assert (report["runs"], report["blocked_by"]) == (3, {"cooldown": 4})


def test_a_schedule_without_history_is_played_forward_with_a_bound_on_tokens(command):
    budget = {"tokens_per_run": 1000}
    daily = rule(source={"kind": "cron", "every": "25h"}, goal="Go.", guards={"budget": budget})
    (report,) = command("backtest", save("draft.json", daily), "--json").json
    assert (report["runs"], report["tokens"], report["spend"]["basis"]) == (6, 6000, "bound")
    assert "--events" in command("backtest", save("hook.json", rule())).err


def test_a_draft_gets_its_sources_recorded_events_and_is_compared_with_the_live_rule(daemon, command):
    locked = {"kind": "webhook", "path": "r", "auth": {"kind": "token", "secret": "other"}}
    watch = {"kind": "file-watch", "path": "state.json"}
    poll = {"kind": "command", "run": "echo 7", "every": "1h"}
    (state := daemon.rules / "state.json").write_text('{"n": 5}')
    live = [rule(HIGH), rule(name="locked", source=locked), rule(name="poll", source=poll)]
    daemon.start([*live, rule(leaf("$.n", "changed"), name="file", source=watch)])
    ids = [daemon.hook("r", {"n": n}).json["event_id"] for n in (0, 1, 2, 3)]
    daemon.hook("r", {"n": 1}, {"Authorization": "Bearer other"})
    state.write_text('{"n": 6}')
    for name, runs in (("r", 2), ("locked", 1), ("poll", 1), ("file", 1)):
        daemon.wait_runs(name, runs)
    before = daemon.runs(), daemon.logged("run.succeeded")

    def backtest(draft):
        return command("backtest", save("draft.json", draft), "--json").json[0]

    report = backtest(rule(leaf("$.n", "in", [1, 2])))
    assert (report["events"], report["runs"], report["live"]["changed"]) == (4, 2, ["conditions"])
    differing = {
        side: [each["event"] for each in found] for side, found in report["live"]["examples"].items()
    }
    assert differing == {"only_draft": [ids[1]], "only_live": [ids[3]]}
    assert "adds 1 run and drops 1" in command("backtest", "draft.json").out
    assert command("backtest", "r", "--json").json[0]["runs"] == 2

    slower = backtest(rule(name="poll", source=poll | {"every": "2h"}))
    assert (slower["runs"], "every 1h" in slower["notes"][0]) == (1, True)
    on_file = backtest(rule(leaf("$.n", "increased"), name="file", source=watch))
    assert (on_file["runs"], on_file["live"]["only_draft"]) == (1, 0)
    assert "--events" in backtest(rule(name="new"))["notes"][0]
    assert replay(command, rule(), [{"n": 0}, {"n": 2}]).json[0]["live"]["only_draft"] == 1
    assert (daemon.runs(), daemon.logged("run.succeeded")) == before


def test_timers_that_ring_together_are_no_difference(daemon, command):
    daemon.start(lasting := rule(HIGH, key="$.k", **{"for": "5m"}))
    (report,) = replay(command, lasting, [at(0, k="a", n=2), at(0, k="b", n=2), at(9, k="c", n=0)]).json
    assert (report["runs"], report["live"]["only_draft"], report["live"]["only_live"]) == (2, 0, 0)


def test_tokens_come_from_past_runs_and_count_against_the_drafts_budget(daemon, command):
    job = rule(goal="Go.", agent={"sandbox": "off"})
    with ScriptedModel(each_conversation(say("Done.").using(900, 100))) as model:
        daemon.start(job, env=model.env)
        assert daemon.wait(daemon.fire("r"))["tokens"] == 1000
        events = [at(minute) for minute in range(4)]
        (report,) = replay(command, job | {"guards": {"budget": {"tokens_per_day": 2500}}}, events).json
        assert (report["runs"], report["tokens"], report["blocked_by"]) == (2, 2000, {"budget": 2})
        assert (report["spend"]["basis"], report["live"]["runs"], len(model.requests)) == ("past-runs", 4, 1)


CONDITIONS = [
    [],
    [HIGH],
    [leaf("$.n", "changed")],
    [leaf("$.n", "increased"), leaf("$.k", "ne", "c")],
    [leaf("$.ids[*]", "added")],
    [{"any": [leaf("$.n", "eq", 0), {"not": leaf("$.k", "changed")}]}],
]
PATTERNS = [
    {},
    {"trigger": "edge"},
    {"trigger": "edge", "on_clear": [{"kind": "log", "text": "clear"}]},
    {"count": 2, "within": "1h"},
    {"risk": "high"},
]
GUARDS = [
    {},
    {"cooldown": "1h"},
    {"cooldown": "1h", "on_cooldown": "skip"},
    {"budget": {"runs_per_day": 2}},
    {"batch": {"size": 3, "wait": "1h"}},
    {"debounce": "1h"},
]
RULES = st.tuples(*map(st.sampled_from, (CONDITIONS, PATTERNS, GUARDS, [{}, {"key": "$.k"}])))
PAYLOADS = st.fixed_dictionaries(
    {"n": st.integers(0, 3), "k": st.sampled_from("abc"), "ids": st.lists(st.integers(0, 5), max_size=2)}
)


def test_backtest_and_the_daemon_decide_alike(daemon):
    daemon.start()
    paths, seen = (f"p{number}" for number in count()), Counter()

    def settled():
        asking = daemon.runs(status="awaiting-approval")
        for run in asking:
            daemon.api("POST", f"runs/{run['id']}/approve")
        return not asking and not daemon.api("GET", "status")["running"]

    @settings(max_examples=12, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
    @given(st.lists(RULES, min_size=14, max_size=14), st.lists(PAYLOADS, min_size=10, max_size=14))
    def alike(shapes, payloads):
        source = {"kind": "webhook", "path": (path := next(paths))}
        rules = [
            rule(*conditions, name=f"{path}-{number}", source=source, guards=guards, **pattern, **key)
            for number, (conditions, pattern, guards, key) in enumerate(shapes)
        ]
        daemon.api("POST", "rules", rules)
        for payload in payloads:
            assert daemon.hook(path, payload).status == 202
            eventually(settled)
        for report, written in zip(
            daemon.api("POST", "backtest", {"text": json.dumps(rules)}), rules, strict=True
        ):
            runs = daemon.runs(report["rule"])
            real = (
                sorted(run["event_id"] for run in runs if run["started_at"]),
                Counter(run["reason"] for run in runs if run["reason"]),
                sum(run["status"] not in ENDED for run in runs),
            )
            replayed = (
                sorted(each["event"] for each in report["fired"]),
                report["blocked_by"],
                report["waiting"],
            )
            assert replayed == real, (written, payloads)
            seen.update(real[1], fired=len(real[0]), waiting=real[2])

    alike()
    assert all(seen[outcome] for outcome in ("fired", "waiting", "cooldown", "superseded", "budget"))


def test_an_indented_list_of_events_is_refused_with_the_way_to_make_lines_of_it(command):
    done = command("backtest", save("a.json", rule()), "--events", save("events.json", [{"a": 1}]))
    assert (done.code, "jq -c '.[]'" in done.err) == (1, True)


def test_without_events_nothing_is_claimed_about_tokens_or_the_live_rule(daemon, command):
    daemon.start(rule(goal="Look"))
    shown = command("backtest", "r").out
    assert ("no events" in shown, "tokens" in shown, "same events" in shown) == (True, False, False)
