"""An agent's conversation in the real daemon: it outlives the daemon, and the owner can read it."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, call, each_conversation, say

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
SECRET = "s3cr3t-value-0123456789"


def run(command):
    return call("run_command", command=command)


def test_a_goal_goes_on_in_its_copy_after_a_crash_and_a_restart_and_no_call_runs_twice(daemon):
    script = each_conversation(
        say("Starting.") + run("echo first >>log; mkdir node_modules; echo $TOKEN >node_modules/a"),
        run("echo second >>log; touch $HOME/1; sleep 600") + run("echo never >>log"),
        run("echo third >>log; touch $HOME/2; sleep 600"),
        run("cat node_modules/a built"),
        say("All done."),
    )
    rule = {
        "name": "job",
        "source": {"kind": "webhook"},
        "goal": "Do it.",
        "workspace": "../work",
        "retries": 0,
    }
    rule |= {
        "setup": {"kind": "shell", "run": "echo once >>built"},
        "agent": {"env": {"TOKEN": "{{ env.T }}"}},
    }
    with ScriptedModel(script) as model:
        daemon.start(rule, env=model.env | {"T": SECRET, "REACTOR_DRAIN_TIME": "0"})
        id = daemon.fire("job")
        for mark, how in (("1", signal.SIGKILL), ("2", signal.SIGTERM)):
            eventually((daemon.home / "homes/job" / mark).exists)
            last = eventually(lambda: [s for s in daemon.run(id)["trace"][-1:] if "sleep 600" in s["text"]])[
                0
            ]
            assert (last["kind"], last["ok"], last["data"]) == ("tool", None, {"running": True})
            daemon.restart(how)
        done = daemon.wait(id)
    assert (done["summary"], done["attempts"], done["tokens"]) == ("All done.", 1, model.tokens)
    assert not any(step["data"].get("running") for step in done["trace"])
    assert {path.name: path.read_text() for path in daemon.work.iterdir()} == {
        "log": "first\nsecond\nthird\n"
    }
    results = model.requests[-1].tool_results
    assert [text.split()[0] for text in results[1:4]] == ["interrupted:", "not", "interrupted:"]
    assert results[4] == "[redacted]\nonce\n[exit code 0]"

    entries = daemon.api("GET", f"runs/{id}/transcript")["entries"]
    assert json.loads(daemon.cli("transcript", id, "--json").stdout)["entries"] == entries
    assert [entry["text"] for entry in entries if entry["kind"] == "result"] == results
    assert [entry["text"] for entry in entries if entry["kind"] == "prompt"] == model.requests[-1].prompts
    shown = daemon.cli("transcript", id).stdout
    assert all(text in shown for text in ("You work unattended", "Starting.", "echo never", "All done."))
    assert daemon.request("GET", f"/api/runs/{id}/transcript", token="agent").status == 403
    with closing(sqlite3.connect(next(daemon.home.glob("*.db")))) as database:
        assert SECRET not in repr(database.execute("SELECT * FROM run_parts").fetchall())
