"""Has a release write a home with unfinished work of every kind, and stores it under `homes/VERSION`.

Run it once for each release, on Linux, from the root of this repository:

    git worktree add ../release COMMIT_OF_THE_RELEASE
    python -m tests.upgrade.write_home ../release

The daemon is the code in that checkout. Commit the new folder, and `test_upgrade.py` opens it too.
"""

import json
import shutil
import sys
from datetime import timedelta
from pathlib import Path

from tests.support.daemon import ENDED, Daemon, eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, hang, say
from tests.upgrade.stored_home import CONVERSATION, HOMES, WRITTEN_AT, WRITTEN_IN, as_agent, dump, start

_LEFT_OUT = shutil.ignore_patterns("*.token", "daemon.*", "reactor.db*", "copies", "events")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def answer(request):
    if "Think it over." in request.text:
        return hang()
    if "Append a line." in request.text:
        reply = call("run_command", command="echo line >> appended")
    elif "Start a note." in request.text and not request.tool_results:
        reply = call("write_file", path="note.txt", content="left by the release\n")
    else:
        reply = say("The release answered.")
    return reply.using(100, 10)


def receive(request):
    return Response(503) if request.path == "/retrying" else Response(delay=600)


def deliver(daemon, rule, *payloads):
    for payload in payloads:
        assert daemon.hook(rule, payload).status == 202


def finish_runs(daemon):
    for rule, payload in [
        ("finished", {"n": 1}),
        ("cooling", {"n": 1}),
        ("edge", {"n": 1}),
        ("budgeted", {"n": 1}),
        ("budgeted", {"n": 2}),
        ("goal-in-workspace", {"text": "Start a note."}),
        ("goal-in-private-folder", {"text": "Start a note."}),
        ("chat", {"text": "The word is plum."}),
    ]:
        daemon.wait(daemon.fire(rule, payload), "succeeded")
    daemon.wait(daemon.fire("delivered", {"n": 1}, {"Idempotency-Key": "first"}), "succeeded")
    daemon.wait(daemon.fire("failed", {"log": "failed.txt"}), "failed")
    daemon.api("POST", f"runs/{daemon.fire('risky', {'n': 0})}/reject")


def set_baselines(daemon):
    deliver(daemon, "changed", {"host": "a", "n": 1}, {"host": "b", "n": "long " * 10})
    deliver(daemon, "added", {"items": [{"id": 1}, {"id": 2}]}, {"items": [{"id": 2}]})
    deliver(daemon, "counted", {"n": 1}, {"n": 2})
    deliver(daemon, "held", {"n": 1})


def define_rules(daemon):
    daemon.api("POST", "rules/paused/pause")
    hook, log = {"source": {"kind": "webhook"}}, {"kind": "log", "text": "got {{ payload.n }}"}
    daemon.api("POST", "rules", hook | {"name": "by-owner", "actions": [log]})
    as_agent(daemon, "PUT", "workflows/read", {"actions": [{"kind": "shell", "run": "cat readme.txt"}]})
    read = {"kind": "workflow", "name": "read"}
    as_agent(daemon, "POST", "rules", hook | {"name": "by-agent", "actions": [read]})
    for name in ("confirmed", "unconfirmed"):
        send = {"kind": "webhook", "url": "{{ env.RECEIVER_URL }}/" + name}
        as_agent(daemon, "POST", "rules", hook | {"name": name, "actions": [send]})
    fingerprint = daemon.api("GET", "rules/confirmed")["confirmation"]["fingerprint"]
    daemon.api("POST", "rules/confirmed/confirm", {"fingerprint": fingerprint})

    soon = (WRITTEN_AT + timedelta(hours=1)).isoformat()
    as_agent(daemon, "POST", "tasks", {"kind": "reminder", "prompt": "Renew the certificate.", "at": soon})
    as_agent(daemon, "POST", "tasks", {"prompt": "Report the status.", "cron": "30 10 * * *"})
    daemon.api("POST", "rules/cron-2/run")
    daemon.wait_runs("cron-2", 1, "succeeded")
    as_agent(daemon, "POST", "tasks", {"kind": "reminder", "prompt": "Removed.", "cron": "@daily"})
    as_agent(daemon, "DELETE", "rules/cron-3")


def leave_runs_unfinished(daemon, model, receiver):
    """Returns the prompt that is on its way into a conversation."""
    deliver(daemon, "debounced", {"n": 1}, {"n": 2})
    deliver(daemon, "batched", {"n": 1}, {"n": 2})
    deliver(daemon, "cooling", {"n": 2})
    retrying = daemon.fire("retrying", {"log": "retrying.txt"})
    eventually(lambda: "503" in daemon.run(retrying)["message"])
    daemon.wait(daemon.fire("tool-approval"), "awaiting-approval")

    daemon.wait(daemon.fire("risky", {"n": 1}), "awaiting-approval")
    daemon.write((daemon.rules / "rules.yaml").read_text().replace("as first written", "as edited"))
    eventually(lambda: "as edited" in json.dumps(daemon.api("GET", "rules/risky")))

    daemon.fire("handed-over", {"n": 1, "log": "handed-over.txt"})
    (letter,) = daemon.request("POST", "/api/dsh/letters", {CONVERSATION: True}, token="agent").json

    deliver(daemon, "killed", *({"n": n, "log": f"killed-{n}.txt"} for n in (1, 2, 3)))
    receiver.wait_for(2)
    daemon.fire("goal-killed")  # It takes the one agent slot, so the next two wait.
    eventually(lambda: "Think it over." in model.requests[-1].text)
    daemon.fire("goal-in-workspace", {"text": "Read the note."})
    daemon.fire("goal-in-private-folder", {"text": "Read the note."})
    return letter


def write_home(daemon):
    """Returns what was observed of the release."""
    for name, text in {
        "home/config.yaml": "timezone: UTC\nlimits: {agents: 1}\n",
        "rules/rules.yaml": Path(__file__).with_name("rules.yaml").read_text(),
        "project/readme.txt": "the agent's project\n",
        "user/readme.txt": "the owner's folder\n",
        "work/watched/edited.json": '{"n": 1}\n',
        "work/watched/untouched.json": '{"n": 1}\n',
    }.items():
        (daemon.folder / name).parent.mkdir(exist_ok=True)
        (daemon.folder / name).write_text(text)
    (daemon.folder / "notes").mkdir()
    with ScriptedModel(answer) as model, HttpServer(receive) as receiver:
        try:
            start(daemon, model, receiver)
            finish_runs(daemon)
            set_baselines(daemon)
            define_rules(daemon)
            letter = leave_runs_unfinished(daemon, model, receiver)
            return {
                "runs": [daemon.run(run["id"]) if run["status"] in ENDED else run for run in daemon.runs()],
                "rules": {rule["name"]: rule["state"] for rule in daemon.api("GET", "rules")},
                "letter": letter,
                "idempotency_keys": {
                    sent.path: sent.headers["idempotency-key"] for sent in receiver.requests
                },
            }
        finally:
            daemon.kill()


def main(checkout):
    WRITTEN_IN.mkdir()
    try:
        daemon = Daemon(WRITTEN_IN)
        daemon.env["PYTHONPATH"] = str(Path(checkout).resolve(strict=True))
        daemon.env["HOME"] = str(WRITTEN_IN / "user")
        stored = HOMES / daemon.cli("--version").stdout.split()[-1]
        observed = write_home(daemon)
        assert "Traceback" not in daemon.log, daemon.log
        stored.mkdir(parents=True)
        shutil.copytree(WRITTEN_IN, stored / "files", ignore=_LEFT_OUT)
        # Within one boot, the daemon would take the tests' later clock for a jump, and not for downtime.
        sql = dump(daemon.home / "reactor.db").replace(_BOOT_ID.read_text().strip(), "an earlier boot")
        (stored / "reactor.sql").write_text(sql, encoding="utf-8")
        (stored / "observed.json").write_text(json.dumps(observed, indent=1) + "\n", encoding="utf-8")
    finally:
        shutil.rmtree(WRITTEN_IN)


if __name__ == "__main__":
    main(*sys.argv[1:])
