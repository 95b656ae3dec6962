"""A full disk, a database that cannot be trusted, and a second daemon."""

import resource
import sqlite3
import sys
from contextlib import closing, contextmanager

import pytest

from reactor.home import Home
from tests.support.daemon import eventually
from tests.support.hook_rules import WAIT_FOR_GO, hook_rule

RULE = """
    name: job
    source: {kind: webhook}
    conditions: [{field: $.v, op: changed}]
    guards: {cooldown: 1h, budget: {runs_per_day: 1}}
    actions: [{kind: log, text: "{{ payload.v }}"}]
"""
AFTER_JOB = {"kind": "run", "rule": "job"}
needs_prlimit = pytest.mark.skipif(sys.platform != "linux", reason="prlimit needs Linux")


@contextmanager
def full_disk(daemon):
    """No file of the daemon may grow, or be written past its first bytes."""
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)
    eventually(lambda: daemon.request("GET", "/healthz").status == 200)


@contextmanager
def killed_before_followers_are_stored(daemon):
    """The commit that passes an ended run on to its followers fails. Afterwards the daemon restarts."""

    def execute(sql):
        with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
            database.execute(sql)

    refuse = "WHEN old.owner = 'ended-runs' BEGIN SELECT RAISE(ABORT, 'refused'); END"
    execute(f"CREATE TRIGGER refuse BEFORE DELETE ON state {refuse}")
    yield
    daemon.kill()
    execute("DROP TRIGGER refuse")
    daemon.start()


def test_an_acknowledged_event_runs_after_a_kill_and_its_id_starts_nothing_twice(daemon):
    daemon.start(RULE.replace("runs_per_day: 1", "runs_per_day: 2")).hook("job", {"v": 0})
    first = daemon.hook("job", {"v": 1}, {"Idempotency-Key": "k"})
    again = daemon.restart().hook("job", {"v": 2}, {"Idempotency-Key": "k"})
    assert (first.status, again.status, again.json["event_id"]) == (202, 200, first.json["event_id"])
    assert [run["summary"] for run in daemon.wait_runs("job", 1)] == ["1"]


@needs_prlimit
def test_a_delivery_refused_for_a_full_disk_leaves_no_mark_and_runs_when_resent(daemon):
    daemon.start(RULE).hook("job", {"v": 0})
    with full_disk(daemon):
        for _ in range(3):
            refused = daemon.hook("job", {"v": 1}, {"Idempotency-Key": "k"})
            assert (refused.status, "retry-after" in refused.headers) == (503, True)
        assert "disk" in refused.json["error"]
        assert daemon.runs() == []
    run = daemon.wait(daemon.fire("job", {"v": 1}, {"Idempotency-Key": "k"}))
    assert (run["status"], len(daemon.restart().runs())) == ("succeeded", 1)


@needs_prlimit
@pytest.mark.parametrize("guards", [{}, {"budget": {"runs_per_day": 0}}], ids=["succeeds", "is blocked"])
def test_a_run_that_ends_in_a_refused_commit_is_not_counted_or_followed(daemon, guards):
    follower = {"name": "next", "source": {"kind": "run", "rule": "job", "status": ["succeeded", "blocked"]}}
    follower["actions"] = {"kind": "log", "text": "after {{ payload.event.payload.v }}"}
    daemon.start([hook_rule(text="{{ payload.v }}", guards=guards), follower])
    with full_disk(daemon):
        assert daemon.hook("job", {"v": "refused"}).status == 503
    daemon.hook("job", {"v": "taken"})
    assert [run["summary"] for run in daemon.wait_runs("next", 1)] == ["after taken"]
    daemon.stop()
    assert [line["text"] for line in daemon.logged("action.log")] == ["taken"] * (not guards) + [
        "after taken"
    ]
    assert len(daemon.logged("run.succeeded")) == 2 - bool(guards)
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
        counted = database.execute("SELECT total(runs), (SELECT count(*) FROM runs) FROM tallies").fetchone()
    assert counted == (2, 2)


@needs_prlimit
def test_a_refused_run_is_not_followed_after_a_kill_either(daemon):
    daemon.start([hook_rule(), hook_rule(name="next", text="{{ payload.summary }}", source=AFTER_JOB)])
    with killed_before_followers_are_stored(daemon), full_disk(daemon):
        assert daemon.hook("job", {"n": "refused"}).status == 503
    daemon.fire("job", {"n": "taken"})
    assert [run["summary"] for run in daemon.wait_runs("next", 1)] == ["taken"]


def test_followers_get_their_items_in_order_after_a_kill(daemon):
    follower = hook_rule(name="next", text="{{ payload.event.item }}", source=AFTER_JOB)
    daemon.start([hook_rule(text="{{ item }}", for_each="$.items"), follower])
    with killed_before_followers_are_stored(daemon):
        assert daemon.hook("job", {"items": list(range(12))}).status == 202
    assert [run["summary"] for run in daemon.wait_runs("next", 12)] == [str(n) for n in range(12)]


def test_a_run_is_followed_though_its_rule_is_renamed_before_that_is_stored(daemon):
    follower = hook_rule(name="next", text="{{ payload.rule }}", source={"kind": "run", "rule": "job*"})
    daemon.start([hook_rule(), follower])
    with killed_before_followers_are_stored(daemon):
        daemon.fire("job", {"n": 1})
        daemon.write([hook_rule(name="job-2"), follower])
    daemon.fire("job-2", {"n": 2})
    assert [run["summary"] for run in daemon.wait_runs("next", 2)] == ["job-2", "job-2"]


@needs_prlimit
def test_work_that_ends_while_the_disk_is_full_is_recorded_later_and_not_repeated(daemon):
    wait = f"touch began; {WAIT_FOR_GO}; echo x >> done"
    run = daemon.start(
        {"name": "job", "source": {"kind": "webhook"}, "actions": {"kind": "shell", "run": wait}}
    ).fire("job")
    eventually((daemon.rules / "began").exists)
    with full_disk(daemon):
        (daemon.rules / "go").touch()
        eventually(lambda: daemon.request("GET", "/healthz").status == 503)
        assert daemon.request("POST", "/api/rules/job/pause").status == 503
    assert daemon.restart().run(run)["status"] == "succeeded"
    assert (daemon.rules / "done").read_text() == "x\n"


def garbage(path):
    path.write_bytes(b"not a database " * 1000)


def torn(path):
    data = bytearray(path.read_bytes())
    data[8192:20000] = b"\xff" * (20000 - 8192)
    path.write_bytes(data)


def pragma(setting):
    def change(path):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {setting}")

    return change


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (garbage, "is damaged"),
        (torn, "is damaged"),
        (pragma("user_version = 999"), "newer Reactor"),
        (pragma("application_id = 1"), "not Reactor's"),
    ],
)
def test_a_database_that_cannot_be_trusted_is_refused_and_left_untouched(daemon, damage, cause):
    daemon.start(RULE).stop()
    damage(database := daemon.home / "reactor.db")
    before = database.read_bytes()
    refused = daemon.cli("serve", daemon.rules, "--port", 0)
    assert refused.returncode == 1 and cause in refused.stderr and "Traceback" not in refused.stderr
    assert database.read_bytes() == before


def test_a_second_daemon_on_one_home_is_refused_and_the_first_goes_on(daemon):
    refused = daemon.start(RULE).cli("serve", daemon.rules, "--port", 0)
    assert refused.returncode == 1 and "already running" in refused.stderr
    assert daemon.cli("list").returncode == 0


def test_the_home_is_private(daemon):
    daemon.start(RULE).hook("job")
    for name in (".", "reactor.db", "reactor.db-wal", "owner.token", "webhook.token"):
        assert (daemon.home / name).stat().st_mode & 0o077 == 0, name


@needs_prlimit
@pytest.mark.parametrize("overlap", ["latest", "replace"])
def test_a_delivery_refused_for_a_full_disk_displaces_no_accepted_run(daemon, overlap):
    accepted = daemon.start(hook_rule(f"touch began; {WAIT_FOR_GO}", guards={"overlap": overlap})).fire("job")
    eventually((daemon.work / "began").exists)
    if overlap == "latest":
        accepted = daemon.fire("job")
    with full_disk(daemon):
        assert daemon.hook("job").status == 503
    (daemon.work / "go").touch()
    assert daemon.wait(accepted)["status"] == "succeeded"


def test_a_rule_that_watches_the_home_does_not_unlock_it(daemon):
    daemon.start(hook_rule(text="x", source={"kind": "file-watch", "path": f"{daemon.home}/daemon.*"}))
    assert Home(daemon.home).is_claimed()
