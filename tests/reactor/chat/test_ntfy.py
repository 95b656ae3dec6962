"""Approvals through a real ntfy server."""

import json

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule
from tests.support.ntfy import TOKEN, Ntfy

pytestmark = pytest.mark.programs("ntfy")
RULES = [hook_rule("echo {{ payload.n }} >> done", risk="high")]
PUBLIC = "open-6c1f0d2b9a7e4f3c8b5d"


@pytest.fixture(scope="module")
def ntfy(tmp_path_factory):
    access = ("everyone:reactor*-answers-*:write-only", "everyone:open*:read-write")
    with Ntfy(tmp_path_factory.mktemp("ntfy"), *access) as server:
        yield server


def configure(daemon, ntfy, topic, **keys):
    daemon.env["REACTOR_CHAT"] = json.dumps({"kind": "ntfy", "url": f"{ntfy.url}/{topic}", **keys})


def test_a_press_counts_once_also_while_the_daemon_is_down_and_no_credential_is_sent(daemon, ntfy):
    configure(daemon, ntfy, "reactor", token=TOKEN)
    run = daemon.start(RULES).fire("job", {"n": "first"})
    message = ntfy.message("reactor", f"reactor approve {run}", "│ echo first")
    ntfy.press(message, "Reject", body="a guess")
    ntfy.press(message, "Approve")
    ntfy.press(message, "Reject")
    assert "approved by the owner in ntfy" in [
        step["text"] for step in daemon.wait(run, "succeeded")["trace"]
    ]
    ntfy.message("reactor", "that button did nothing", "has ended: Approved")
    outcome = ntfy.message("reactor", f"{run} of job no longer waits", "Approved by the owner in ntfy")
    assert outcome["sequence_id"] == message["sequence_id"] and "actions" not in outcome

    run = daemon.fire("job", {"n": '"é' * 3000})
    message = ntfy.message("reactor", f"reactor approve {run}", "CUT: ")
    assert "attachment" not in message and "content_type" not in message
    daemon.kill()
    ntfy.press(message, "Approve")
    ntfy.press(message, "Approve")
    daemon.start().wait(run, "succeeded")
    assert len((daemon.work / "done").read_text().splitlines()) == 2
    sent = json.dumps(ntfy.messages("reactor"))
    assert not any(secret in sent + daemon.log for secret in (TOKEN, daemon.token(), daemon.token("webhook")))


def test_the_doctor_sends_nothing_to_the_phone(daemon, ntfy):
    configure(daemon, ntfy, "reactor-quiet", token=TOKEN)
    run = daemon.start(RULES).fire("job", {"n": "examined"})
    message = ntfy.message("reactor-quiet", "│ echo examined")
    assert daemon.cli("doctor").returncode == 0
    ntfy.press(message, "Approve")
    daemon.wait(run, "succeeded")
    assert not [each for each in ntfy.messages("reactor-quiet") if "did nothing" in each["title"]]


def test_a_topic_that_strangers_can_read_gets_nothing_without_the_owners_word(daemon, ntfy):
    configure(daemon, ntfy, PUBLIC)
    run = daemon.start(RULES).fire("job", {"n": 1})
    eventually(lambda: len(daemon.logged("chat.failed")) >= 4)
    assert "anyone can read the ntfy topic" in daemon.cli("status").stderr
    assert not ntfy.messages(PUBLIC)
    configure(daemon, ntfy, PUBLIC, public_topic=True)
    daemon.restart()
    ntfy.press(ntfy.message(PUBLIC, f"reactor approve {run}"), "Reject")
    assert daemon.wait(run)["message"] == "rejected by the owner in ntfy"
    assert PUBLIC not in daemon.log


@pytest.mark.parametrize(
    ("topic", "keys", "words"),
    [
        ("reactor", {"token": TOKEN}, "ntfy accepts the setting"),
        ("reactor", {"token": TOKEN[:-2] + "zz"}, "401; check chat.token"),
        ("other", {"token": TOKEN}, "ntfy access everyone 'other-answers-*' write-only"),
        ("open", {"public_topic": True}, "24 or more random characters"),
        ("reactor?auth=abc", {}, "no password or query"),
    ],
)
def test_the_doctor_names_what_is_missing(daemon, ntfy, topic, keys, words):
    configure(daemon, ntfy, topic, **keys)
    checks = json.loads(daemon.cli("doctor", "--json").stdout)["checks"]
    assert words in next(each["text"] for each in checks if each["topic"] == "chat")
