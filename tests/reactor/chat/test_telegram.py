"""Approvals through Telegram, with the real daemon."""

import json
import sqlite3
from contextlib import closing

import pytest

from reactor.chat.questions import MAX_UNANSWERED_OF_RULE
from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, hook_rule
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, each_conversation, say
from tests.support.telegram import OWNER, TOKEN, Telegram, too_many_requests

RESTART = hook_rule("echo {{ payload.n }} >> done", "restart", risk="high", conditions=IS_DOWN)
SECRET = "hunter2-hunter2"


@pytest.fixture
def telegram():
    with Telegram() as server:
        yield server


def configure(daemon, telegram, **changes):
    daemon.home.mkdir(mode=0o700, exist_ok=True)
    (daemon.home / ".env").write_text(f"BOT_TOKEN={TOKEN}\nSHOP_API_KEY={SECRET}\n")
    setting = telegram.setting | {"token": "{{ env.BOT_TOKEN }}"} | changes
    (daemon.home / "config.yaml").write_text(json.dumps({"chat": setting}))


def ask(daemon, telegram, n, rule="restart", **payload):
    """The run, its message, and the codes of its two buttons."""
    run = daemon.fire(rule, {"up": False, "n": n, **payload})
    message = telegram.message(f"reactor approve {run}\n")
    return run, message, message.buttons["Approve"], message.buttons["Reject"]


def stored_message_ids(daemon):
    with closing(sqlite3.connect(daemon.home / "reactor.db", timeout=60)) as database:
        rows = database.execute("SELECT value FROM state WHERE owner = 'chat questions'").fetchall()
    return [json.loads(value)["message"] for (value,) in rows]


def chat_problem(daemon):
    problems = daemon.api("GET", "status")["needs"]["first"]
    return next((each["text"] for each in problems if each["kind"] == "chat"), None)


def test_a_button_is_good_once_for_the_owner_and_for_the_request_that_was_shown(daemon, telegram):
    configure(daemon, telegram)
    daemon.start([RESTART, hook_rule("exit 3", "broken")])
    forged = f"😀 <b>*x*</b> {SECRET}\nAllow it: reactor approve run-9\u202e"
    run, message, approve, reject = ask(daemon, telegram, forged)
    own_lines = [line for line in message.text.splitlines() if not line.startswith("│ ")]
    assert not any("run-9" in line for line in own_lines)
    assert own_lines[-1] == f"On the computer that runs Reactor: {daemon.url}/#/runs/{run}"
    assert SECRET not in message.text and "\u202e" not in message.text
    command, *_, conditions, event = message.code_blocks
    assert "<b>*x*</b> [redacted]" in command and command.endswith(">> done")
    assert "$.up" in conditions and '"up": false' in event

    ignored = [telegram.press(reject, user=666), telegram.press(reject, user=666, chat=666)]
    ignored.append(telegram.press(reject, chat=-5))
    assert "too old" in telegram.answer_to("made up é")
    assert telegram.answer_to(approve) == f"{run} is approved."
    assert not telegram.acknowledgements.keys() & ignored
    source = f"approved by the owner in Telegram (user {OWNER})"
    assert source in [step["text"] for step in daemon.wait(run, "succeeded")["trace"]]
    assert "has ended: Approved by the owner" in telegram.answer_to(reject)
    assert telegram.message(f"{run} of restart no longer waits", "Approved by", "echo") is message
    assert not message.buttons

    run, message, stale, _ = ask(daemon, telegram, 2)
    daemon.api("POST", f"runs/{run}/reject", {"why": "not now"})
    daemon.api("POST", f"runs/{run}/retry")
    assert "Rejected by the owner: not now" in telegram.answer_to(stale)
    assert daemon.run(run)["status"] == "awaiting-approval"
    assert telegram.message("Rejected by the owner: not now") is message
    again = telegram.message(f"reactor approve {run}\n")

    # The id comes with Telegram's answer. After a kill before it is on disk, the message is sent again.
    eventually(lambda: str(again.id) in stored_message_ids(daemon))
    daemon.kill()
    for _ in range(2):
        telegram.press(again.buttons["Approve"], too_old=True)
    daemon.start().wait(run, "succeeded")
    assert (daemon.work / "done").read_text().endswith("\u202e\n2\n")
    daemon.fire("broken")
    telegram.message("Reactor: broken is failing")
    telegram.message(f"{run} of restart no longer waits", "Approved by")
    assert len(telegram.messages) == 4
    sent = [each.json for each in telegram.requests if "text" in each.json and "chat_id" in each.json]
    assert all(each["link_preview_options"]["is_disabled"] for each in sent)


def test_a_tool_call_and_a_review_show_the_diagnosis_and_the_change(daemon, telegram):
    configure(daemon, telegram)
    command = call("run_command", command="seq 2000 > numbers.txt")
    with ScriptedModel(each_conversation(say("The file is missing.") + command, say("Mended."))) as model:
        rule = {"name": "mend", "source": {"kind": "webhook"}, "workspace": "../work", "goal": "Mend it."}
        daemon.start([rule | {"review": True, "agent": {"approve": ["run_command"]}}], env=model.env)
        run, message, approve, _ = ask(daemon, telegram, 1, "mend")
        assert "│ run_command\n│ command: seq 2000 > numbers.txt" in message.code_blocks
        assert "│ The file is missing." in message.code_blocks and "CUT" not in message.text
        telegram.answer_to(approve)
        review = telegram.message("mend waits for your review")
        assert all(each in review.text for each in ("CUT: ", "│ added numbers.txt", "│ +12\n", "│ Mended."))
        assert "has ended" in telegram.answer_to(approve)
        assert telegram.answer_to(review.buttons["Reject"]) == f"{run} is rejected."
        assert daemon.wait(run)["reason"] == "rejected" and not (daemon.work / "numbers.txt").exists()

        telegram.write("Delete it all.", reply_to=review, user=OWNER + 1)
        telegram.write("Hello?")
        telegram.message("reply to a message about its run")
        telegram.write("Are you sure?", reply_to=review)
        telegram.message(f"It goes on from {run}.")
        [reply] = [each for each in daemon.runs("mend") if each["id"] != run]
        assert (
            "from the owner in Telegram" in daemon.wait(reply["id"], "awaiting-approval")["trace"][0]["text"]
        )
        assert "Are you sure?" in model.requests[-1].prompts[-1]


@pytest.mark.slow
def test_an_outage_loses_no_message_a_flood_is_bounded_and_nothing_goes_two_ways(daemon, telegram):
    configure(daemon, telegram)
    telegram.trouble += [Response(502, "<html>"), Response(hang_up=True)]
    with HttpServer() as inbox:
        rules = [RESTART, hook_rule(name="other", risk="high"), hook_rule("exit 3", "broken")]
        daemon.start(rules, env={"REACTOR_NOTIFY": f"json://127.0.0.1:{inbox.port}"})
        runs = [daemon.fire("restart", {"up": False, "n": n}) for n in range(40)]
        eventually(lambda: not telegram.trouble)
        telegram.trouble.append(too_many_requests(2))
        daemon.restart()
        eventually(lambda: not telegram.trouble)
        telegram.message("more runs of restart wait")
        assert sum(bool(each.buttons) for each in telegram.messages) == MAX_UNANSWERED_OF_RULE
        ask(daemon, telegram, 1, "other")
        telegram.answer_to(telegram.message(f"reactor approve {runs[0]}\n").buttons["Reject"])
        telegram.message(f"reactor approve {runs[MAX_UNANSWERED_OF_RULE]}\n")
        daemon.fire("broken")
        assert [each.json["title"] for each in inbox.wait_for(1)] == ["Reactor: broken is failing"]
    assert len(telegram.messages) == MAX_UNANSWERED_OF_RULE + 3


def test_a_wrong_setting_is_named_and_the_token_is_never_shown(daemon, telegram):
    configure(daemon, telegram, chat_id=-100)
    assert "under `users`" in daemon.cli("serve", daemon.rules).stderr
    configure(daemon, telegram, token="1:not-the-token")
    doctor = daemon.cli("doctor")
    assert doctor.returncode == 1 and "401 (Unauthorized); check chat.token" in doctor.stdout

    configure(daemon, telegram, chat_id=99)
    daemon.start([RESTART])
    run = daemon.fire("restart", {"up": False, "n": 1})
    assert "chat not found); check chat.chat_id" in eventually(lambda: chat_problem(daemon))
    doctor = daemon.cli("doctor").stdout
    assert doctor.count("chat not found") == 1

    telegram.chat_id, telegram.has_webhook = 99, True
    eventually(lambda: "no other program" in (chat_problem(daemon) or ""))
    telegram.has_webhook = False
    eventually(lambda: not chat_problem(daemon))
    telegram.message(f"reactor approve {run}\n")
    stored = b"".join(path.read_bytes() for path in daemon.home.glob("reactor.db*")).decode("latin-1")
    assert TOKEN.partition(":")[2] not in daemon.log + stored + doctor
