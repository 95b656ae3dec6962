"""The daemon's side of a hand-over. The tests speak for the plugin, over HTTP."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, say

CHAT = "dsh:chat"
PROMPT = {"kind": "prompt", "text": "Look at {{ payload.n }}.", "session": CHAT}
HOOK = {"name": "hook", "source": {"kind": "webhook"}, "actions": [PROMPT]}


def ticking(**source):
    action = PROMPT | {"text": "Due {{ payload.scheduled_at }}."}
    return {"name": "tick", "source": {"kind": "cron", "every": "1s", **source}, "actions": [action]}


def collect(daemon, idle=True):
    return daemon.request("POST", "/api/dsh/letters", {CHAT: idle}, token="agent")


def next_message(daemon):
    (message,) = collect(daemon).json
    return message


def send_receipt(daemon, message, receipt="arrived"):
    body = {"session": CHAT, "id": message["id"], "receipt": receipt}
    assert daemon.request("POST", "/api/dsh/receipts", body, token="agent").status == 200


def waiting(daemon, run):
    return eventually(lambda: "DSH conversation" in (found := daemon.run(run))["message"] and found)


def test_a_run_stays_queued_until_its_prompt_arrives_and_no_action_repeats(daemon):
    before, after = ({"kind": "shell", "run": f"echo {word} >> ../work/log"} for word in ("before", "after"))
    daemon.start(HOOK | {"actions": [before, PROMPT, after]})
    run = daemon.fire("hook", {"n": 1})
    assert waiting(daemon, run)["status"] == "queued"

    message = next_message(daemon)
    assert message["text"].endswith("Look at 1.")
    assert next_message(daemon.restart()) == message
    send_receipt(daemon, message)
    send_receipt(daemon, message)

    ended = daemon.wait(run)
    assert (ended["status"], ended["attempts"], ended["tokens"]) == ("succeeded", 1, 0)
    assert "delivered in its DSH conversation" in ended["summary"]
    assert (daemon.work / "log").read_text() == "before\nafter\n"


def test_one_time_events_all_wait_in_order_but_not_cancelled_or_paused_ones(daemon):
    daemon.start([HOOK, HOOK | {"name": "paused"}])
    held = waiting(daemon, daemon.fire("paused", {"n": 0}))["id"]
    runs = [waiting(daemon, daemon.fire("hook", {"n": n}))["id"] for n in (1, 2, 3)]
    daemon.api("POST", "rules/paused/pause")
    daemon.api("POST", f"runs/{runs[1]}/cancel")
    daemon.restart()

    for n in (1, 3):
        send_receipt(daemon, message := next_message(daemon))
        assert message["text"].endswith(f"Look at {n}.")
    daemon.api("POST", "rules/paused/resume")
    send_receipt(daemon, next_message(daemon))

    statuses = [daemon.wait(run)["status"] for run in (*runs, held)]
    assert statuses == ["succeeded", "cancelled", "succeeded", "succeeded"]


def test_only_the_newest_time_waits_for_a_closed_conversation(daemon):
    daemon.start(ticking())
    eventually(lambda: sum(run["count"] for run in daemon.runs("tick", "blocked")) >= 2)
    daemon.api("POST", "rules/tick/pause")

    eventually(lambda: len(daemon.runs("tick", "queued")) == 1 and not daemon.runs("tick", "running"))
    *older, newest = daemon.runs("tick")
    assert newest["status"] == "queued"
    assert {run["reason"] for run in older} == {"superseded"}


@pytest.mark.parametrize(("receipt", "status"), [("arrived", "succeeded"), ("absent", "blocked")])
def test_an_outdated_prompt_that_may_have_arrived_is_asked_after_and_not_sent(daemon, receipt, status):
    daemon.start(ticking())
    message = next_message(daemon)
    first = daemon.runs("tick", "queued")[0]["id"]
    eventually(lambda: any(run["message"] for run in daemon.runs("tick", "queued")[1:]))

    assert next_message(daemon) == {"id": message["id"], "session": CHAT}
    send_receipt(daemon, message, receipt)

    if status == "succeeded":
        assert daemon.wait(first)["status"] == status
    else:  # Repeated blocks fold into one row.
        assert first not in [run["id"] for run in daemon.runs("tick", "queued")]
        assert {run["status"] for run in daemon.runs("tick")} & {"succeeded", "blocked"} == {status}


def test_catch_up_none_drops_a_prompt_for_a_closed_conversation_and_keeps_one_for_a_busy_one(daemon):
    def once(name, session):
        source = {"kind": "cron", "at": datetime.now(UTC).isoformat(), "catch_up": "none"}
        return {"name": name, "source": source, "actions": [PROMPT | {"text": "Now.", "session": session}]}

    with ScriptedModel() as model, ThreadPoolExecutor() as pool:
        polling = pool.submit(collect, daemon.start(env=model.env), idle=False)
        daemon.api("POST", "rules", [once("busy", CHAT), once("closed", "dsh:gone")])

        (dropped,) = daemon.wait_runs("closed", 1)

        assert (dropped["status"], dropped["reason"]) == ("blocked", "closed")
        assert next_message(daemon)["text"].endswith("Now.")
        assert model.requests == []
        daemon.stop(signal.SIGTERM)
        assert polling.result().status == 503


def test_a_hand_over_goes_on_while_every_agent_slot_is_taken(daemon):
    gate = threading.Event()
    thinker = {"name": "think", "source": {"kind": "webhook"}, "goal": "Think.", "agent": {"sandbox": "off"}}
    with ScriptedModel([say("Done.").after(gate)]) as model:
        daemon.start([HOOK, thinker], env=model.env | {"REACTOR_LIMITS__AGENTS": "1"})
        thought = daemon.fire("think")
        eventually(lambda: model.requests)
        run = daemon.fire("hook", {"n": 1})

        send_receipt(daemon, next_message(daemon))

        assert daemon.wait(run)["status"] == "succeeded"
        assert daemon.run(thought)["status"] == "running"
        gate.set()


def test_a_prompt_that_dsh_keeps_refusing_fails_its_run(daemon):
    run = daemon.start(HOOK).fire("hook", {"n": 1})

    for _ in range(3):
        send_receipt(daemon, next_message(daemon), "absent")

    ended = daemon.wait(run)
    assert (ended["status"], ended["failure"]) == ("failed", "repairable")

    run = daemon.fire("hook", {"n": 2})
    send_receipt(daemon, next_message(daemon), "too-old")
    assert "needs DSH 0.1.2-rc.1 or later" in daemon.wait(run)["message"]
    assert daemon.request("POST", "/api/dsh/letters", [CHAT], token="agent").status == 400
    assert daemon.request("POST", "/api/dsh/letters", {CHAT: True}, token="webhook").status == 401
