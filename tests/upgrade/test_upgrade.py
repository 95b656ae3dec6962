"""The daemon takes over a home that a release wrote, and finishes what is in it.

`write_home.py` shows what each home holds. The tests share two daemons, and each keeps to rules of its own.
A failure means that users would lose work at an upgrade: add a migration, and leave the stored home as it is.
"""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from tests.support.daemon import ENDED, Daemon, eventually
from tests.support.http_server import HttpServer
from tests.support.model import ScriptedModel, call, say
from tests.upgrade import stored_home
from tests.upgrade.stored_home import CONVERSATION, HOMES, as_agent

RELEASES = sorted(home.parent.name for home in HOMES.glob("*/reactor.sql"))
# The quick run opens only the oldest home, which needs every migration.
OPENED = [RELEASES[0], *(pytest.param(release, marks=pytest.mark.slow) for release in RELEASES[1:])]


@dataclass(frozen=True)
class Upgraded:
    release: str
    daemon: Daemon
    model: ScriptedModel
    receiver: HttpServer
    observed: dict
    """What the release answered and sent."""
    status: dict
    rules: list
    """These two are as the daemon gave them at its start."""

    def unfinished(self, rule):
        """The ids of the rule's runs that the release did not finish, oldest first."""
        runs = self.observed["runs"]
        return [run["id"] for run in runs if run["rule"] == rule and run["status"] not in ENDED]

    def succeeded(self, run):
        ended = self.daemon.wait(run)
        assert ended["status"] == "succeeded", ended
        return ended

    def summary(self, rule, payload):
        """Delivers the payload, and gives the summary of its run, or None if it starts none."""
        reply = self.daemon.hook(rule, payload)
        assert reply.status == 202, reply.body
        return self.succeeded(*reply.json["runs"])["summary"] if reply.json["runs"] else None

    def lines(self, name):
        return (self.daemon.work / name).read_text().splitlines()

    def asked(self, words):
        """The last request to the model that holds the words."""
        return [request for request in self.model.requests if words in request.text][-1]

    def idempotency_keys(self, path):
        return [sent.headers["idempotency-key"] for sent in self.receiver.requests if sent.path == path]


def answer(request):
    if "Read the note." not in request.text:
        reply = say("Done.")
    elif not request.tool_results:
        reply = call("read_file", path="note.txt") + call("write_file", path="reply.txt", content="read")
    else:
        reply = say(request.tool_results[0])
    return reply.using(100, 10)


@contextmanager
def upgraded(release, folder, after):
    observed, daemon = stored_home.copy(release, folder), Daemon(folder)
    (daemon.work / "watched/edited.json").write_text('{"n": 2}\n')
    with ScriptedModel(answer) as model, HttpServer() as receiver:
        try:
            stored_home.start(daemon, model, receiver, after)
            at_start = daemon.api("GET", "status"), daemon.api("GET", "rules")
            yield Upgraded(release, daemon, model, receiver, observed, *at_start)
        finally:
            daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]


@pytest.fixture(scope="module", params=OPENED)
def home(request, tmp_path_factory):
    """Ten minutes after the release was killed. What it put off for an hour is not yet due."""
    with upgraded(request.param, tmp_path_factory.mktemp("home"), timedelta(minutes=10)) as opened:
        yield opened


@pytest.fixture(scope="module", params=OPENED)
def later(request, tmp_path_factory):
    """Another copy, two hours after."""
    with upgraded(request.param, tmp_path_factory.mktemp("later"), timedelta(hours=2)) as opened:
        yield opened


def schema(daemon):
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
        entries = database.execute("SELECT name, sql FROM sqlite_master").fetchall()
        marks = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    return dict(entries), marks


def test_the_first_release_has_a_stored_home():
    assert "0.1.0" in RELEASES


def test_no_released_migration_was_edited(home, daemon):
    """An added migration reaches both databases, and an edited one only the new database."""
    assert schema(daemon.start()) == schema(home.daemon)


def test_every_rule_loads_in_the_state_that_it_had(home):
    assert home.status["mistakes"] == []
    assert {rule["name"]: rule["state"] for rule in home.rules} == home.observed["rules"]


def test_finished_runs_keep_their_events_and_traces(home):
    # Another test retries the failed one.
    runs = [run for run in home.observed["runs"] if run["status"] in ("succeeded", "blocked")]
    assert runs and all(run["trace"] and run["event"] for run in runs)
    for run in runs:
        found = home.daemon.run(run["id"])
        assert {key: found[key] for key in run} == run


def test_a_failed_run_is_retried_by_hand_from_its_checkpoint(home):
    (failed,) = home.daemon.runs("failed")
    assert (failed["status"], failed["failure"]) == ("failed", "repairable")
    (home.daemon.work / "repaired").touch()

    done = home.daemon.cli("retry", failed["id"])

    assert done.returncode == 0, done.stderr
    assert home.succeeded(failed["id"])["summary"] == "built"
    assert len(home.lines("failed.txt")) == 1


def test_a_killed_run_goes_on_with_its_idempotency_key_and_its_queue_follows_in_order(home):
    runs = [home.succeeded(run) for run in home.unfinished("killed")]

    assert [(run["summary"], run["attempts"]) for run in runs] == [("got 1", 2), ("got 2", 1), ("got 3", 1)]
    assert runs == sorted(runs, key=lambda run: datetime.fromisoformat(run["finished_at"]))
    assert [len(home.lines(f"killed-{n}.txt")) for n in (1, 2, 3)] == [1, 1, 1]
    first, _, _ = home.idempotency_keys("/killed")
    assert first == home.observed["idempotency_keys"]["/killed"]


def test_a_killed_goal_is_tried_again_and_its_reservation_stays_spent(home):
    (before,) = [run for run in home.observed["runs"] if run["rule"] == "goal-killed"]

    run = home.succeeded(before["id"])

    # Release 0.1.0 stored no conversation to go on with, so its goal needs a new attempt.
    attempts = 2 if home.release == "0.1.0" else 1
    assert (run["attempts"], run["tokens"]) == (attempts, before["tokens"] + 110)
    assert home.daemon.api("GET", "rules/goal-killed")["budget"]["today"]["tokens"] == run["tokens"] > 110


@pytest.mark.parametrize("rule", ["goal-in-workspace", "goal-in-private-folder"])
def test_a_queued_goal_works_where_the_rule_s_last_run_did(home, rule):
    run = home.succeeded(*home.unfinished(rule))

    assert "left by the release" in run["summary"]
    prompts = [request.prompts[0] for request in home.model.requests if "Read the note." in request.text]
    assert all("The release answered." in prompt for prompt in prompts)
    if rule == "goal-in-workspace":
        assert (home.daemon.folder / "notes/reply.txt").read_text() == "read"


@pytest.mark.parametrize("rule", ["retrying", "cooling"])
def test_a_run_that_is_not_yet_due_still_waits(home, rule):
    home.succeeded(home.unfinished("killed")[-1])  # By now, what was due at the start has started.
    assert home.daemon.run(*home.unfinished(rule))["status"] == "queued"


def test_a_debounced_run_takes_a_further_event(home):
    event = home.daemon.hook("debounced", {"n": 3}).json["event_id"]

    (run,) = home.daemon.runs("debounced")
    assert (run["id"], run["status"], run["event_id"]) == (*home.unfinished("debounced"), "queued", event)


def test_a_further_event_fills_a_batch(home):
    home.daemon.hook("batched", {"n": 3})
    assert home.succeeded(*home.unfinished("batched"))["summary"] == "got 1 2 3"


def test_an_approval_covers_the_work_that_was_asked_for_and_not_a_later_edit(home):
    (run,) = home.unfinished("risky")
    waiting = home.daemon.run(run)
    assert waiting["status"] == "awaiting-approval"
    assert "as first written" in str(waiting["approval"]["work"])

    home.daemon.api("POST", f"runs/{run}/approve")

    assert home.succeeded(run)["summary"] == "as first written, 1"


def test_an_approved_tool_call_runs_once_and_its_conversation_goes_on(home):
    (run,) = home.unfinished("tool-approval")
    calls = home.daemon.run(run)["approval"]["calls"]
    assert calls == [{"tool": "run_command", "arguments": {"command": "echo line >> appended"}}]
    assert not (home.daemon.work / "appended").exists()

    home.daemon.api("POST", f"runs/{run}/approve")

    ended = home.succeeded(run)
    assert (ended["summary"], ended["attempts"], ended["tokens"]) == ("Done.", 1, 220)
    assert home.lines("appended") == ["line"]
    assert home.asked("Append a line.").turn == 1


def test_a_prompt_for_a_conversation_is_offered_again_under_its_id(home):
    (letter,) = home.daemon.request("POST", "/api/dsh/letters", {CONVERSATION: True}, token="agent").json
    assert letter == home.observed["letter"]

    receipt = {"session": CONVERSATION, "id": letter["id"], "receipt": "arrived"}
    assert home.daemon.request("POST", "/api/dsh/receipts", receipt, token="agent").status == 200

    run = home.succeeded(*home.unfinished("handed-over"))
    assert (run["summary"], run["attempts"]) == ("got 1", 1)
    assert len(home.lines("handed-over.txt")) == 1


def test_a_lasting_session_remembers_its_earlier_turn(home):
    assert home.summary("chat", {"text": "Which word?"}) == "Done."

    request = home.asked("Which word?")
    assert "The word is plum." in request.prompts[0]
    assert "The release answered." in request.text


def test_changed_compares_with_the_stored_baseline_of_each_key(home):
    assert home.summary("changed", {"host": "a", "n": 2}) == "a from 1 to 2"
    assert home.summary("changed", {"host": "b", "n": "long " * 10}) is None
    assert home.summary("changed", {"host": "b", "n": 2}).startswith("b from long")


def test_added_knows_the_items_of_the_list_and_those_that_left_it(home):
    assert home.summary("added", {"items": [{"id": 1}, {"id": 2}, {"id": 3}]}) == "new 3"


def test_only_the_file_that_changed_while_no_daemon_ran_starts_a_run(home):
    home.daemon.wait_runs("watched", 1)
    (home.daemon.work / "watched/untouched.json").write_text('{"n": 3}\n')

    summaries = [run["summary"] for run in home.daemon.wait_runs("watched", 2)]
    assert summaries == ["edited.json modified to 2", "untouched.json modified to 3"]


def test_a_count_goes_on(home):
    assert home.summary("counted", {"n": 3}) == "got 3"


def test_an_edge_that_had_begun_does_not_fire_again_and_clears(home):
    assert home.summary("edge", {"n": 2}) is None
    assert home.summary("edge", {"n": 0}) == "cleared"


def test_the_day_s_budget_is_still_partly_used(home):
    assert home.status["budget"]["today"]["tokens"] >= sum(run["tokens"] for run in home.observed["runs"]) > 0
    assert home.summary("budgeted", {"n": 3}) == "got 3"
    assert home.daemon.wait(home.daemon.fire("budgeted", {"n": 4}))["reason"] == "budget"


def test_a_paused_rule_fires_only_once_it_is_resumed(home):
    assert home.summary("paused", {"n": 1}) is None
    home.daemon.api("POST", "rules/paused/resume")
    assert home.summary("paused", {"n": 2}) == "got 2"


def test_a_delivery_that_is_sent_again_is_a_duplicate(home):
    (first,) = home.daemon.runs("delivered")

    reply = home.daemon.hook("delivered", {"n": 1}, {"Idempotency-Key": "first"})

    assert (reply.status, reply.json["duplicate"], reply.json["event_id"]) == (200, True, first["event_id"])
    assert home.daemon.runs("delivered") == [first]


def test_defined_rules_and_workflows_run_and_an_agent_still_owns_its_own(home):
    assert home.summary("by-owner", {"n": 1}) == "got 1"
    assert home.summary("by-agent", {}) == "read: the agent's project"
    assert as_agent(home.daemon, "POST", "rules/by-agent/pause")["state"] == "paused"


def test_a_confirmation_holds_and_a_rule_without_one_still_waits(home):
    home.succeeded(home.daemon.fire("confirmed"))

    assert len(home.idempotency_keys("/confirmed")) == 1
    assert [each["name"] for each in home.daemon.api("GET", "confirmations")] == ["unconfirmed"]


def test_tasks_keep_their_times_and_no_id_is_used_again(home):
    tasks = [(task["id"], task["next_at"][:16]) for task in as_agent(home.daemon, "GET", "tasks")]
    assert tasks == [("cron-1", "2026-06-01T10:00"), ("cron-2", "2026-06-01T10:30")]

    new = as_agent(home.daemon, "POST", "tasks", {"kind": "reminder", "prompt": "New.", "cron": "@daily"})
    assert new["id"] == "cron-4"


def test_a_retry_that_is_due_goes_on_from_its_checkpoint(later):
    run = later.succeeded(*later.unfinished("retrying"))

    assert (run["summary"], run["attempts"]) == ("built", 2)
    assert len(later.lines("retrying.txt")) == 1
    assert later.idempotency_keys("/retrying") == [later.observed["idempotency_keys"]["/retrying"]]


@pytest.mark.parametrize(
    ("rule", "summary"), [("debounced", "got 2"), ("batched", "got 1 2"), ("cooling", "got 2")]
)
def test_a_run_starts_once_its_wait_is_over(later, rule, summary):
    assert later.succeeded(*later.unfinished(rule))["summary"] == summary


def test_a_match_that_has_held_long_enough_fires(later):
    assert [run["summary"] for run in later.daemon.wait_runs("held", 1)] == ["got 1"]


def test_tasks_catch_up_and_a_prompt_continues_its_session(later):
    assert [run["summary"] for run in later.daemon.wait_runs("cron-1", 1)] == ["Renew the certificate."]
    summaries = [run["summary"] for run in later.daemon.wait_runs("cron-2", 2)]
    assert summaries == ["The release answered.", "Done."]
    assert later.asked("Report the status.").turn == 1


@pytest.mark.parametrize("release", ["0.1.0"])  # Later releases close no workspace.
def test_a_folder_that_the_release_had_closed_opens_and_holds_back_what_was_left_in_it(release, daemon):
    stored_home.copy(release, daemon.folder)
    notes, rule = (
        daemon.folder / "notes",
        "{name: %s, source: {kind: webhook}, actions: {kind: log, text: x}}",
    )
    (daemon.rules / "rules.yaml").unlink()
    (daemon.rules / "notes").symlink_to(notes)
    (notes / "left.yaml").write_text(rule % "left")
    daemon.start()

    def served():
        return {each["name"] for each in daemon.api("GET", "rules")} & {"left", "new"}

    (mistake,) = eventually(lambda: daemon.api("GET", "status")["mistakes"])
    assert "left.yaml" in mistake["text"] and "`touch` it" in mistake["text"]
    (notes / "new.yaml").write_text(rule % "new")
    assert eventually(served) == {"new"}
    (notes / "left.yaml").touch()
    eventually(lambda: served() == {"left", "new"})
