"""What an agent has written outlasts a kill of the daemon, whatever becomes of its conversation or copy."""

import shutil

from tests.support.checkout import git
from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, call, hang, say


def test_a_file_that_was_moved_into_the_workspace_arrives_after_a_kill(daemon):
    inbox, names = daemon.folder / "inbox", ("copy-lost", "goal-edited", "not-begun")
    inbox.mkdir()
    for name in names:
        (inbox / name).write_text("the only copy")
        git(daemon.folder, "init", "-q", name)
        git(daemon.folder / name, "commit", "-q", "--allow-empty", "-m", "First")

    def rule(name, goal="Sort"):
        keys = {"workspace": str(daemon.folder / name), "agent": {"write": [str(inbox)]}}
        return {"name": name, "source": {"kind": "webhook"}, "goal": f"{goal} {name}", "retries": 0} | keys

    def name_in(request):
        return request.prompts[0].split()[1]

    def move(name, then="true"):
        return call("run_command", command=f"mv {inbox / name} moved; {then}")

    commit = "git add log; git -c user.name=a -c user.email=a@example.com commit -qm Log"
    scripts = {
        "copy-lost": [call("write_file", path="log", content="x"), move("copy-lost", commit), hang()],
        "goal-edited": [move("goal-edited", "sleep 600")],
        "not-begun": [hang(), move("not-begun")],
    }
    with ScriptedModel(lambda request: (scripts[name_in(request)] or [say("done")]).pop(0)) as model:
        daemon.start([rule(name) for name in names], env=model.env)
        runs = [daemon.fire(name) for name in names]
        eventually(lambda: len(model.requests) == 5 and not (inbox / "goal-edited").exists())
        daemon.kill()
        (lost,) = (copy for copy in daemon.home.glob("copies/*/*") if any(copy.rglob("copy-lost")))
        shutil.rmtree(lost)
        daemon.start([rule(name, "File" if name == "goal-edited" else "Sort") for name in names])
        assert [daemon.wait(run)["status"] for run in runs] == ["succeeded"] * 3
    assert [(daemon.folder / name / "moved").read_text() for name in names] == ["the only copy"] * 3
    assert git(daemon.folder / "copy-lost", "log", "--format=%s").split() == ["Log", "First"]
    assert not list(daemon.home.glob("changes/*/draft.json"))
