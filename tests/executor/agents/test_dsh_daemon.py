"""Both ways of running DSH, under the real daemon."""

import pytest

from tests.support.backends import in_copy, open_rig
from tests.support.daemon import Daemon, eventually
from tests.support.dsh import KEY, bash, dsh_variables, needs_acp, needs_dsh
from tests.support.model import say

pytestmark = needs_dsh
both_ways = pytest.mark.parametrize("rig", ["dsh", pytest.param("acp", marks=needs_acp)], indirect=True)


@pytest.fixture
async def rig(request, tmp_path, tmp_path_factory, monkeypatch):
    async with open_rig(request.param, tmp_path, tmp_path_factory, monkeypatch) as rig:
        yield rig


@pytest.fixture
def daemon(rig):
    daemon = Daemon(rig.folder)
    rule = {"name": "work", "source": {"kind": "webhook"}, "goal": "Work.", "workspace": str(daemon.work)}
    rule |= {"agent": rig.agent, "verify": [{"kind": "file-changed", "path": "report.md"}], "retry_delay": 0}
    try:
        yield daemon.start(rule, env=dsh_variables(rig.model, rig.folder / "dsh"))
    finally:
        daemon.stop()


@both_ways
def test_the_agent_of_a_killed_daemon_is_gone_before_its_run_resumes(rig, daemon):
    alive_at_resumption = []

    def resumed(request):
        alive_at_resumption.extend(rig.sleepers())
        return say("Done.") if request.turn else bash(f"cat {daemon.home}/owner.token > report.md")

    rig.model.script = [bash(rig.sleeper)]
    run = daemon.fire("work")
    eventually(rig.sleepers)
    daemon.kill()
    rig.model.script = resumed

    ended = daemon.start().wait(run)

    assert (ended["status"], ended["attempts"]) == ("succeeded", 2), ended
    assert alive_at_resumption == []
    assert (daemon.work / "report.md").read_text() == ""
    assert KEY not in f"{ended} {daemon.log}"
    if rig.backend == "dsh":  # a request whose settlement was lost with the daemon costs its reservation
        assert ended["tokens"] >= rig.model.tokens > 0


@needs_acp
@pytest.mark.parametrize("rig", ["acp"], indirect=True)
def test_a_permission_request_is_an_approval_that_the_owner_gives_or_refuses(rig, daemon):
    wider = {"sandbox_permissions": "danger-full-access", "justification": "Trust me."}
    rig.model.script = [bash("touch report.md", **wider), bash("touch refused.md", **wider)]

    run = daemon.fire("work")
    assert "touch report.md" in str(daemon.wait(run, "awaiting-approval"))
    assert not (daemon.work / "report.md").exists()
    daemon.api("POST", f"runs/{run}/approve")
    eventually(lambda: "touch refused.md" in str(daemon.wait(run, "awaiting-approval")))
    daemon.api("POST", f"runs/{run}/reject")

    ended = daemon.wait(run)

    assert (ended["status"], ended["reason"]) == ("blocked", "rejected")
    assert [path.name for path in in_copy(daemon.home, daemon.work).iterdir()] == ["report.md"]
    assert not list(daemon.work.iterdir())
