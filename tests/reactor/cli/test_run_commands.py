import json
import re
import signal

import pytest

from tests.support.model import ScriptedModel, call, say
from tests.support.terminal import Terminal


@pytest.fixture
def asking(served, tmp_path):
    """A run that waits for approval to write `made`."""
    run = served.fire("risky", {"text": "a b; c", "file": str(tmp_path / "made")})
    return served.wait(run, "awaiting-approval")["id"]


def test_history_is_newest_first_and_pages(served):
    runs = [served.wait(served.fire("echo", {"n": n}))["id"] for n in range(3)]
    assert [run["id"] for run in served.json("history", "echo", "--limit", "2")] == runs[:0:-1]
    assert served.json("history", "echo", "--before", runs[1])[0]["id"] == runs[0]


@pytest.mark.parametrize(
    ("rule", "code", "words"),
    [("echo", 0, "succeeded"), ("fails", 1, "out of cheese"), ("never", 4, "blocked (budget)")],
)
def test_waiting_for_a_run_gives_its_result_as_the_exit_code(served, rule, code, words):
    done = served.cli("run", rule, "--wait")
    assert done.returncode == code
    assert words in done.stdout


def test_a_payload_comes_from_a_file_standard_input_or_the_argument(served, tmp_path):
    def payload(given, **options):
        return served.json("run", "echo", "--wait", "--payload", given, **options)["event"]["payload"]

    (tmp_path / "a.JSON").write_text('{"城": 1}\r\n', encoding="utf-16")
    assert payload(tmp_path / "a.JSON") == payload('{"城": 1}') == {"城": 1}
    (tmp_path / "a.yaml").write_text("城: 1\n")
    assert payload(tmp_path / "a.yaml") == {"城": 1}
    assert payload("-", input="1.10\n") == "1.10"


def test_a_number_too_large_for_a_float_stays_valid_json(served):
    printed = served.ok("run", "echo", "--wait", "--json", "--payload", "[1e999]")
    assert json.loads(printed, parse_constant=pytest.fail)["event"]["payload"] == [float("inf")]


def test_a_payload_of_broken_json_starts_nothing(served):
    before = served.runs("echo")
    done = served.cli("run", "echo", "--payload", "{a: 1}")
    assert (done.returncode, len(served.runs("echo"))) == (1, len(before))
    assert "not valid JSON" in done.stderr


def test_a_trace_is_a_timeline_whose_long_output_opens_with_full(served):
    run = served.wait(served.fire("fails"))
    shown = served.ok("trace", run["id"])
    kinds = re.findall(r"^ *\+\S+ [✓✗●] (\w+)", shown, re.MULTILINE)
    assert kinds == [step["kind"] for step in run["trace"]]
    assert "140" in shown and not re.search(r"\b120$", shown, re.MULTILINE)
    assert re.search(r"\b120$", served.ok("trace", run["id"], "--full"), re.MULTILINE)
    assert served.json("trace", run["id"]) == run


def test_following_shows_each_step_once_as_it_happens(served, tmp_path):
    run = served.fire("gated", {"gate": str(tmp_path / "gate")})
    terminal = Terminal(served, "trace", run, "--follow").expect("before the gate")
    assert "through" not in terminal.text
    (tmp_path / "gate").touch()
    assert terminal.end().code == 0
    assert terminal.text.count("log: before the gate") == terminal.text.count("succeeded") == 1


def test_ctrl_c_leaves_the_run_going_and_cancel_ends_it(served):
    starter = Terminal(served, "run", "gated", "--payload", '{"gate": "shut"}', "-f").expect(
        "before the gate"
    )
    starter.process.send_signal(signal.SIGINT)
    assert starter.end().code == 130
    (run,) = re.findall(r"reactor cancel (run-\d+)", starter.text)
    assert served.run(run)["status"] == "running"
    assert "cancelled" in served.ok("cancel", run)
    retrier = Terminal(served, "retry", run, "--follow").expect("attempt 2 starts")
    served.api("POST", f"runs/{run}/cancel")
    assert retrier.end().code == 5


def test_a_follower_is_told_when_the_daemon_stops(daemon):
    daemon.start("{name: a, source: {kind: webhook}, risk: high, actions: [{kind: log, text: a}]}")
    terminal = Terminal(daemon, "run", "a", "--wait").expect("reactor approve run-1")
    daemon.stop()
    assert terminal.end().code == 3
    assert "not lost" in terminal.text


def test_on_a_terminal_approve_shows_the_work_and_only_yes_runs_it(served, asking, tmp_path):
    declined = Terminal(served, "approve", asking).expect("Approve?").type("").end()
    assert "'a b; c'" in declined.text and "printf %s" in declined.text
    assert (declined.code, served.run(asking)["status"]) == (1, "awaiting-approval")
    assert Terminal(served, "approve", asking, "--wait").expect("Approve?").type("y").end().code == 0
    assert (tmp_path / "made").read_text() == "a b; c"


@pytest.mark.parametrize("flag", ["--yes", "--json"])
def test_approve_does_not_ask_when_told_not_to(served, asking, flag):
    assert Terminal(served, "approve", asking, flag).end().code == 0
    assert served.wait(asking)["status"] == "succeeded"


def test_off_a_terminal_approve_approves_and_only_once(served, asking):
    assert "'a b; c'" in served.ok("approve", asking, "--wait", input="")
    again = served.cli("approve", asking)
    assert again.returncode == 1
    assert "it is succeeded" in again.stderr


def test_padding_in_an_event_cannot_forge_a_line_of_the_question(served):
    run = served.fire("risky", {"text": f"{' ' * 200}FORGED\nFORGED" * 2, "file": "unused"})
    lines = Terminal(served, "trace", run).end().text.partition("approval of this")[2].splitlines()
    assert max(map(len, lines)) <= 80
    assert {line[:6] for line in lines if "FORG" in line} == {"    │ "}


def test_a_yes_does_not_cover_a_tool_call_that_came_after_the_question(daemon):
    script = [call("write_file", path=name, content="x") for name in ("first.txt", "second.txt")]
    with ScriptedModel([*script, say("done")]) as model:
        agent = {"approve": ["write_file"], "sandbox": "off"}
        daemon.start(
            {"name": "a", "source": {"kind": "webhook"}, "goal": "Go.", "agent": agent}, env=model.env
        )
        run = daemon.wait(daemon.fire("a"), "awaiting-approval")["id"]
        terminal = Terminal(daemon, "approve", run).expect("path: first.txt").expect("Approve?")
        daemon.api("POST", f"runs/{run}/approve")
        assert "second.txt" in json.dumps(daemon.wait(run, "awaiting-approval")["approval"])
        assert terminal.type("y").end().code == 1
        assert daemon.run(run)["status"] == "awaiting-approval"
        assert re.search(r"model .* tokens\)", daemon.cli("trace", run).stdout)


def test_a_rejection_keeps_its_reason(served, asking, tmp_path):
    assert "blocked (rejected)" in served.ok("reject", asking, "--why", "not on a Friday")
    assert "not on a Friday" in served.run(asking)["message"]
    assert not (tmp_path / "made").exists()


def test_retrying_a_rule_runs_all_its_blocked_runs(served):
    rule = "{name: thrifty, source: {kind: webhook}, actions: [{kind: log, text: a}]"
    served.api("POST", "rules", rule + ", guards: {budget: {runs_per_day: 0}}}")
    runs = [served.wait(served.fire("thrifty"), "blocked")["id"] for _ in range(2)]
    served.api("POST", "rules", rule + "}")
    assert "Retried 2 runs" in served.ok("retry", "thrifty")
    assert [served.wait(run)["status"] for run in runs] == ["succeeded"] * 2


def test_status_and_trace_say_what_a_queued_run_waits_for(served):
    rule = "{name: cool, source: {kind: webhook}, actions: [{kind: log, text: a}], guards: {cooldown: 1h}}"
    served.api("POST", "rules", rule)
    served.wait(served.fire("cool"))
    run = served.wait(served.fire("cool"), "queued")
    reason = run["trace"][-1]["text"]
    assert "cool" in reason
    assert f"{run['id']}: {reason}" in served.ok("status", "cool")
    assert reason in served.ok("trace", run["id"])
