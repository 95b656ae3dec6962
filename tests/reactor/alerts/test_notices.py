"""What the real daemon tells its owner, through Apprise, at a loopback server."""

import resource
import time

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, fail, say

LOG = [{"kind": "log", "text": "done"}]
EXIT = [{"kind": "shell", "run": "echo {{ env.PASSWORD }} refused >&2; exit {{ payload.code }}"}]


def webhook_rule(name, **keys):
    work = {} if "goal" in keys else {"actions": LOG}
    return {"name": name, "source": {"kind": "webhook"}, **work, **keys}


def sent(daemon, count):
    """Waits until the daemon has stored that these messages went, so that a kill repeats none."""
    eventually(lambda: len(daemon.logged("notice.sent")) >= count, "the messages")
    daemon.api("POST", "rules", webhook_rule("barrier"))


def test_ten_equal_failures_a_restart_and_a_success_give_one_alert_and_one_recovery(daemon, inbox):
    daemon.start(webhook_rule("backup", actions=EXIT), env={"PASSWORD": "hunter2-hunter2"})
    for _ in range(10):
        daemon.wait(daemon.fire("backup", {"code": 3}), "failed")
    text = inbox.text("backup is failing")
    assert "run-1 failed (repairable)" in text and "[redacted] refused" in text
    assert text.endswith(f"{daemon.url}/#/runs/run-1")
    sent(daemon, 1)
    daemon.restart()
    daemon.wait(daemon.fire("backup", {"code": 3}), "failed")
    for _ in range(2):
        daemon.wait(daemon.fire("backup", {"code": 0}), "succeeded")
    recovery = inbox.text("backup works again")
    assert "run-12 succeeded. Before that, 11 runs failed" in recovery and "reactor retry backup" in recovery
    assert inbox.titles == ["backup is failing", "backup works again"]
    assert daemon.api("GET", "rules/backup")["state"] == "active"


def test_an_approval_comes_with_its_link_and_command_and_a_flood_of_them_is_a_few_messages(daemon, inbox):
    rules = [
        webhook_rule("deploy", risk="high"),
        webhook_rule("strict", requires={"programs": ["no-such-program"]}),
    ]
    daemon.start(rules, env={"REACTOR_PUBLIC_URL": "https://reactor.example/"})
    run = daemon.fire("deploy")
    text = inbox.text("deploy waits for approval")
    assert f"reactor approve {run}" in text and f"https://reactor.example/#/runs/{run}" in text
    assert "Would run " in text and "The event:\n│ {}" in text and "On the computer" not in text
    for _ in range(300):
        daemon.fire("deploy")
    daemon.fire("strict")
    assert "was blocked (preflight)" in inbox.text("strict is failing")
    assert 2 <= len([title for title in inbox.titles if "approval" in title]) <= 5
    asking = [each.json["message"] for each in inbox.requests if "approval" in each.json["title"]]
    assert all("Would run " in text for text in asking)


def test_a_spent_budget_is_told_once_and_so_is_its_end(daemon, inbox):
    def rules(runs):
        return [webhook_rule("scarce", guards={"budget": {"runs_per_day": runs}}), webhook_rule("other")]

    daemon.start(rules(1), env={"REACTOR_BUDGET__RUNS_PER_DAY": "3"})
    for _ in range(4):
        daemon.wait(daemon.fire("scarce"))
    assert "guards.budget.runs_per_day is 1" in inbox.text("the budget of scarce is spent")
    daemon.write(rules(2))
    eventually(lambda: daemon.logged("rules.reloaded"))
    daemon.wait(daemon.fire("scarce"), "succeeded")
    inbox.text("the budget of scarce has room again")
    for _ in range(4):
        daemon.wait(daemon.fire("other"))
    inbox.text("the daemon's budget is spent")
    assert len(inbox.titles) == 3


def test_a_thousand_rules_on_one_failing_poll_give_one_message_and_a_blip_gives_none(daemon, inbox):
    good, bad = Response(json={"n": 0}), Response(500)
    with HttpServer(good, bad, good, bad, bad, good) as site:
        source = {"kind": "http-poll", "url": site.url, "every": "50ms"}
        never = [{"field": "$.n", "op": "eq", "value": 1}]
        daemon.start([webhook_rule(f"r{n}", source=source, conditions=never) for n in range(1000)])
        site.wait_for(8)
        site.script(Response(503))
        text = inbox.text("the source of r0, r1, r2 and 997 more is failing")
        assert "3 reads in a row failed" in text and "503" in text
        sent(daemon, 1)
        daemon.kill()
        site.script(good)
        daemon.start()
        inbox.text("the source of r0, r1, r2 and 997 more works again")
        assert len(inbox.titles) == 2


def test_a_broken_edit_is_told_with_its_line_and_so_is_its_repair(daemon, inbox):
    rule = "name: tidy\nsource: {kind: webhook}\nactions: [{kind: %s, text: hi}]\n"
    daemon.start(rule % "log")
    daemon.write(rule % "lgo")
    assert 'rules.yaml:3: unknown action "lgo"' in inbox.text("rules.yaml has a mistake")
    daemon.write(rule % "log")
    inbox.text("rules.yaml is in order again")
    assert len(inbox.titles) == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit to make writes fail")
def test_a_disk_that_cannot_be_written_is_told_although_nothing_can_be_stored(daemon, inbox):
    daemon.start(webhook_rule("ping"))
    pid = daemon.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    assert [daemon.hook("ping").status for _ in range(3)] == [503] * 3
    assert "free some disk space" in inbox.text("the disk cannot be written")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    inbox.text("the disk works again")
    assert len(inbox.titles) == 2


def test_a_notice_outlasts_an_outage_and_a_kill_and_holds_up_no_other_address(daemon, inbox):
    with HttpServer(Response(500)) as down:
        addresses = f"ntfy://127.0.0.1:{down.port}/secret-topic nonsense://hidden-word {inbox.address}"
        rules = [
            webhook_rule("job", actions=[{"kind": "shell", "run": "false"}]),
            webhook_rule("deploy", risk="high"),
        ]
        daemon.start(rules, env={"REACTOR_NOTIFY": addresses})
        asking = daemon.fire("deploy")
        daemon.fire("job")
        inbox.text("job is failing")
        down.wait_for(3)
        daemon.api("POST", f"runs/{asking}/approve")
        sent(daemon, 2)
        daemon.kill()
        down.requests.clear()
        down.script(Response())
        daemon.start()
        sent(daemon, 3)
        assert [request.json["title"] for request in down.requests] == ["Reactor: job is failing"]
    assert inbox.titles == ["deploy waits for approval", "job is failing"]
    assert "address 2 (nonsense) is not a valid Apprise URL" in daemon.logged("notify.invalid")[0]["error"]
    assert daemon.logged("notice.failed")[0]["address"] == 1
    stored = b"".join(path.read_bytes() for path in daemon.home.glob("reactor.db*")).decode("latin-1")
    for secret in ("secret-topic", "hidden-word", "private-channel"):
        assert secret not in daemon.log + stored


def test_a_conversations_reminder_and_its_rule_that_needs_confirming_reach_the_owner(daemon, inbox):
    def as_agent(path, body):
        headers = {"Reactor-Session": "chat", "Reactor-Folder": str(daemon.work)}
        reply = daemon.request("POST", f"/api/{path}", body, headers, "agent")
        assert reply.status == 200, reply.body
        return reply.json

    daemon.start({"name": "own", "source": {"kind": "cron", "every": "1d"}, "actions": LOG})
    daemon.wait(daemon.api("POST", "rules/own/run")["id"], "succeeded")
    task = as_agent("tasks", {"kind": "reminder", "prompt": "Call the dentist", "cron": "0 9 1 1 *"})["id"]
    daemon.api("POST", f"rules/{task}/run")
    assert inbox.text(task).startswith("Call the dentist\n")
    inbox.script(Response(delay=600))
    as_agent("rules", webhook_rule("greedy", actions=EXIT))
    assert "reactor confirm greedy" in inbox.text("greedy waits for confirmation")
    daemon.wait(daemon.api("POST", "rules/own/run")["id"], "succeeded")
    assert len(inbox.titles) == len(daemon.logged("notice.sent")) + 1 == 2, "the last still hangs"


def test_a_prompts_answer_is_sent_unless_there_is_nothing_to_report_or_it_was_handed_over(daemon, inbox):
    agent = {"sandbox": "off"}
    rules = [
        webhook_rule("ask", actions=[{"kind": "prompt", "text": "How is it?"}], agent=agent),
        webhook_rule("work", goal="Tidy up.", agent=agent),
        webhook_rule("plain"),
        webhook_rule("handed", actions=[{"kind": "prompt", "text": "Go.", "session": "dsh:1"}]),
    ]
    with ScriptedModel([say("tidied"), call("nothing_to_report"), say("All is well.")]) as model:
        daemon.start(rules, env=model.env)
        handed = daemon.fire("handed")
        (message,) = daemon.api("POST", "dsh/letters", {"dsh:1": True})
        daemon.api("POST", "dsh/receipts", {"session": "dsh:1", "id": message["id"], "receipt": "arrived"})
        daemon.wait(handed, "succeeded")
        for name in ("plain", "work", "ask", "ask"):
            daemon.wait(daemon.fire(name), "succeeded")
        assert (
            inbox.text("ask") == f"All is well.\nOn the computer that runs Reactor: {daemon.url}/#/runs/run-5"
        )
    assert inbox.titles == ["ask"]


def test_failures_in_a_row_pause_an_agents_rule_and_a_resume_starts_the_count_again(daemon, inbox):
    def state_after(runs):
        for _ in range(runs):
            daemon.wait(daemon.fire("fixer"))
        return daemon.api("GET", "rules/fixer")["state"]

    with ScriptedModel([fail(401), fail(401), say("fixed"), fail(401)]) as model:
        env = {"REACTOR_FAILURES_TO_PAUSE": "3", **model.env}
        daemon.start(webhook_rule("fixer", goal="Fix it.", agent={"sandbox": "off"}), env=env)
        assert state_after(5) == "active"
        assert state_after(1) == "paused"
        assert "3 runs in a row failed" in daemon.api("GET", "rules/fixer")["paused_because"]
        eventually(lambda: any(b"reactor resume fixer" in each.body for each in inbox.requests))
        daemon.api("POST", "rules/fixer/resume")
        assert state_after(2) == "active"


def test_an_address_that_gets_no_notices_needs_the_owner_until_it_works_or_is_removed(daemon):
    def status():
        return daemon.cli("status").stderr

    with HttpServer() as address:
        address.script(Response(503))
        env = {"REACTOR_NOTIFY": f"json://127.0.0.1:{address.port}/secret-path nonsense://hidden-word"}
        daemon.start(webhook_rule("asks", risk="high"), env=env).fire("asks")
        eventually(lambda: "address 1 failed" in status(), status)
        assert "secret-path" not in status()
        address.script(Response())
        eventually(lambda: "address 1" not in status(), status)
    assert "notices do not arrive: address 2 (nonsense) is not a valid Apprise URL" in status()
    del daemon.env["REACTOR_NOTIFY"]
    daemon.restart()
    assert "notices do not arrive" not in status()


def test_a_notice_waits_as_long_as_its_address_asks(daemon):
    def limited(request):
        """Refuses every request until the wait is over, as a rate limiter does."""
        began.append(time.monotonic())
        return Response(429, headers={"Retry-After": "2"}) if began[-1] - began[0] < 2 else Response()

    began = []
    with HttpServer(limited) as address:
        env = {"REACTOR_NOTIFY": f"json://127.0.0.1:{address.port}"}
        daemon.start(webhook_rule("asks", risk="high"), env=env).fire("asks")
        eventually(lambda: daemon.logged("notice.sent"))
    assert len(daemon.logged("notice.failed")) == 1


def test_without_notify_a_count_that_spans_a_restart_still_pauses_and_only_an_agents_rule(daemon):
    failing = {"kind": "shell", "run": "false"}
    prompt = {"kind": "prompt", "text": "Go on."}
    rules = [
        webhook_rule("fixer", actions=[failing, prompt], agent={"sandbox": "off"}),
        webhook_rule("plain", actions=failing),
    ]
    with ScriptedModel() as model:
        daemon.start(rules, env=model.env)
        for number in range(10):
            if number == 9:
                assert daemon.restart().api("GET", "rules/fixer")["state"] == "active"
            for name in ("fixer", "plain"):
                daemon.wait(daemon.fire(name), "failed")
    assert [rule["state"] for rule in daemon.api("GET", "rules")] == ["paused", "active"]
    assert daemon.logged("rule.paused")[0]["hint"] == "reactor resume fixer"


def test_a_rule_that_cannot_run_is_told_before_any_event(daemon, inbox):
    daemon.start(webhook_rule("nightly", goal="Work."))
    assert "REACTOR_MODEL" in inbox.text("nightly cannot run")
    assert daemon.runs() == []
