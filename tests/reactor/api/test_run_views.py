import subprocess
from datetime import datetime

from tests.support.daemon import eventually
from tests.support.launch import start_reactor
from tests.support.model import ScriptedModel, call, say
from tests.support.trees import commit_all, write_files

HOOK = {"kind": "webhook"}
LOG = [{"kind": "log", "text": "hi"}]


def shell(*commands):
    return [{"kind": "shell", "run": command} for command in commands]


def test_a_running_command_shows_its_output_without_secrets_also_to_a_follower(daemon):
    script = (
        "printf '\\033[32mfirst\\033[0m\\n'; echo oops >&2; printf %s {{ env.KEY }} | head -c 9; "
        "until [ -e go ]; do sleep 0.1; done; echo -hunter2"
    )
    daemon.start({"name": "slow", "source": HOOK, "actions": shell(script)}, env={"KEY": "sk-secret-hunter2"})
    run = daemon.fire("slow")
    options = {"env": daemon.env, "cwd": daemon.work, "stdout": subprocess.PIPE, "text": True}
    with start_reactor("trace", run, "--follow", **options) as follower:
        try:
            assert any(line.rstrip().endswith("  oops") for line in follower.stdout)
            (command,) = daemon.run(run)["running_commands"]
        finally:
            (daemon.rules / "go").touch()
    assert command["command"] == script
    assert (command["stdout"]["text"], command["stderr"]["text"]) == ("first\n", "oops\n")
    ended = daemon.wait(run)
    assert (ended["summary"], ended["running_commands"]) == ("first\n[redacted]", [])


def test_an_approval_has_all_events_of_a_batch_and_marks_what_a_retry_will_not_repeat(daemon):
    rule = {"source": HOOK, "risk": "high"}
    daemon.start(
        [
            {"name": "many", **rule, "guards": {"batch": {"size": 3, "wait": "1h"}}, "actions": LOG},
            {"name": "steps", **rule, "actions": shell("echo a >> log", "test -e mended")},
        ]
    )
    (batch,) = {daemon.fire("many", {"n": n}) for n in range(3)}
    asked = daemon.wait(batch, "awaiting-approval")
    assert [each["payload"]["n"] for each in (*asked["earlier_events"], asked["event"])] == [0, 1, 2]
    assert '{"n": 0}' in daemon.cli("trace", batch).stdout.partition("waits for approval")[2]
    daemon.api("POST", "rules/many/pause")
    assert daemon.api("POST", f"runs/{batch}/approve")["waits_for"] == "the rule is paused."

    run = daemon.fire("steps")
    daemon.api("POST", f"runs/{run}/approve")
    assert daemon.wait(run)["status"] == "failed"
    daemon.api("POST", f"runs/{run}/retry")
    assert ["done" in entry for entry in daemon.run(run)["approval"]["work"]] == [True, False]
    (daemon.rules / "mended").touch()
    daemon.api("POST", f"runs/{run}/approve")
    ended = daemon.wait(run)
    assert (daemon.rules / "log").read_text() == "a\n"
    assert [(each["status"], each["runs"]) for each in daemon.api("GET", "activity")] == [("succeeded", 1)]

    daemon.api("POST", "rules/many/resume")
    assert daemon.wait(batch)["earlier_events"] == asked["earlier_events"]

    times = {step["kind"]: datetime.fromisoformat(step["time"]) for step in ended["trace"]}
    whole = times["result"] - datetime.fromisoformat(ended["started_at"])
    assert 0 < ended["duration"] <= (whole - (times["approval"] - times["retry"])).total_seconds() + 0.005


def test_lists_are_searched_by_words_and_tell_of_obstacles_and_of_readings_before_a_restart(daemon):
    daemon.start(
        [
            {"name": "db-backup", "description": "Every night.", "source": HOOK, "actions": LOG},
            {"name": "db", "source": HOOK, "actions": LOG},
            {"name": "ask", "source": HOOK, "goal": "Work."},
        ]
    )
    first, second = (daemon.wait(daemon.fire(name))["id"] for name in ("db-backup", "db"))
    daemon.restart()
    assert [each["name"] for each in daemon.api("GET", "rules?search=night+DB")] == ["db-backup"]
    found = {"night+db": [first], "db": [second], "d": [second, first], first: [first], "run-99": [], "x": []}
    for search, runs in found.items():
        assert [each["id"] for each in daemon.api("GET", f"runs?search={search}")] == runs
    rules = {each["name"]: each for each in daemon.api("GET", "rules")}
    assert [bool(rules[name]["health"]["last_read_at"]) for name in ("db", "ask")] == [True, False]
    assert [bool(rules[name]["obstacles"]) for name in ("db", "ask")] == [False, True]

    task = daemon.api("POST", "tasks", {"prompt": "Report.", "cron": "0 9 1 1 *", "suggest": True})["id"]
    shown = {"fingerprint": daemon.api("GET", f"rules/{task}")["fingerprint"]}
    daemon.api("PUT", f"tasks/{task}", {"prompt": "Delete all."})
    assert daemon.request("POST", f"/api/suggestions/{task}/accept", shown).status == 409
    shown = {"fingerprint": daemon.api("GET", f"rules/{task}")["fingerprint"]}
    assert daemon.api("POST", f"suggestions/{task}/accept", shown)["id"] == "cron-1"


def test_a_change_is_read_file_by_file_and_large_patches_are_folded(daemon):
    text = "".join(f"line {number}\n" for number in range(20))
    write_files(daemon.work, {"old": text, "edit": "a\n", "gone": "x\n", "tool": "t\n"})
    script = (
        "mv old 'né w'; echo more >> 'né w'; echo 'diff --git a/0 b/0' > edit; rm gone; chmod +x tool; "
        "seq 400 > big; printf '\\0' > binary; touch $(seq -f z%g 120)"
    )
    rule = {"name": "edit", "source": HOOK, "workspace": str(daemon.work), "goal": "Work.", "review": True}
    with ScriptedModel([call("run_command", command=script), say("Done.")]) as model:
        run = daemon.start(rule, env=model.env).fire("edit")
        eventually(lambda: daemon.run(run)["approval"])
    change = daemon.api("GET", f"runs/{run}/files?limit=6")
    assert {file["path"]: file["patch"] for file in change["files"]} == {
        "big": None,
        "binary": "",
        "edit": "@@ -1 +1 @@\n-a\n+diff --git a/0 b/0\n",
        "gone": "@@ -1 +0,0 @@\n-x\n",
        "né w": "@@ -18,3 +18,4 @@ line 16\n line 17\n line 18\n line 19\n+more\n",
        "tool": "old mode 100644\nnew mode 100755\n",
    }
    (big,) = daemon.api("GET", f"runs/{run}/files?limit=1&fold=false")["files"]
    assert big["patch"].endswith("+400\n")
    last = daemon.api("GET", f"runs/{run}/files?offset=125")
    assert (last["count"], [file["path"] for file in last["files"]]) == (126, ["z99"])
    (listed,) = (step["data"] for step in daemon.run(run)["trace"] if "more_files" in step["data"])
    assert len([file["status"] for file in listed["files"]]) + listed["more_files"] == 126


def test_a_change_that_is_only_a_commit_has_its_patches_too(daemon):
    write_files(daemon.work, {"a*": "one\n", "ab": "one\n"})
    commit_all(daemon.work)
    commit = "git -c user.name=a -c user.email=a@example.com commit -qam More"
    script = f"git switch -qc side; echo two >> 'a*'; echo three >> ab; {commit}; git switch -q -"
    rule = {"name": "edit", "source": HOOK, "workspace": str(daemon.work), "goal": "Work."}
    with ScriptedModel([call("run_command", command=script), say("Done.")]) as model:
        run = daemon.wait(daemon.start(rule, env=model.env).fire("edit"))["id"]
    patches = [file["patch"] for file in daemon.api("GET", f"runs/{run}/files")["files"]]
    assert patches == ["@@ -1 +1,2 @@\n one\n+two\n", "@@ -1 +1,2 @@\n one\n+three\n"]
