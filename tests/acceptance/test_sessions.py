"""Sessions that a template names: one conversation for each thread."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import reactor
from reactor_core.errors import InvalidInput
from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, say


def rule(name, session, **keys):
    prompt = {"kind": "prompt", "text": "Hello.", "session": session}
    return {"name": name, "source": {"kind": "webhook"}, "actions": prompt, **keys}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_each_thread_has_its_own_conversation_which_is_pruned_when_idle(daemon):
    template = "{{ payload.thread }}"
    goal = {"name": "goal", "source": {"kind": "webhook"}, "goal": "Hello.", "session": template}
    rules = [rule("job", template, guards={"overlap": "parallel"}), rule("named", "a"), goal]
    with ScriptedModel(lambda request: say(f"turn {request.turn}")) as model:
        daemon.start(rules, env=model.env)

        def answer(name, thread):
            run = daemon.wait(daemon.fire(name, {"thread": thread}))
            return run["summary"] or run["message"]

        assert answer("named", "") == "turn 0"
        at_once = [daemon.fire("job", {"thread": "a"}) for _ in range(2)]
        assert sorted(daemon.wait(run)["summary"] for run in at_once) == ["turn 0", "turn 1"]
        assert [answer("goal", "a"), answer("goal", "a")] == ["turn 0", "turn 1"]
        assert answer("job", "dsh:1") == "turn 0"
        assert all("unrelated threads" in answer("job", empty) for empty in (None, " "))

    daemon.stop()
    with closing(sqlite3.connect(next(daemon.home.glob("*.db")))) as database:
        with database:
            database.execute("UPDATE conversations SET used = used - 40 * 86400 WHERE session LIKE '% a'")
        daemon.start()
        eventually(lambda: daemon.logged("store.pruned_conversations"))
        left = [row[0].split()[-1] for row in database.execute("SELECT session FROM conversations")]
    assert sorted(left) == ["a", "dsh:1"]


@pytest.mark.parametrize(
    ("session", "message"), [("dsh:{{ payload.id }}", "must not choose"), ("{{ env.A }}", "env cannot")]
)
def test_a_template_that_could_reach_too_far_is_refused(session, message):
    with pytest.raises(InvalidInput, match=message):
        reactor.try_rule(rule("job", session), {})
