"""Private copies, reviews and publishing on workers."""

import json

from tests.support.forges import FakeGitHub
from tests.support.model import ScriptedModel, call, each_conversation, say
from tests.support.remote import rule, shell, steps
from tests.support.rule_text import short_rule
from tests.support.upstream import Upstream

UNCONFINED = {"sandbox": "off"}


def test_a_reviewed_change_arrives_from_the_worker_that_made_it(daemon, shared_server, queue, start_worker):
    upstream = Upstream(daemon.folder / "upstream", {"a.txt": "old\n"})
    (daemon.work / "a.txt").write_text("old\n")
    keys = {"goal": "work", "agent": UNCONFINED, "setup": [shell("echo new > built")], "review": True}
    keys |= {"verify": [{"kind": "command", "run": "grep new a.txt"}], "protect": ["b.txt"]}
    script = each_conversation(call("run_command", command="cp built a.txt"), say("Renew it"))
    with ScriptedModel(script) as model, FakeGitHub() as github:
        repo = github.create_repo("widget", git_dir=upstream.path)
        pull_request = {"token": "{{ env.FORGE_TOKEN }}", "kind": "github", "api_url": github.api_url}
        clone = {"workspace": {"repo": str(upstream.path)}, "publish": {"pull_request": pull_request}}
        start_worker(shared_server, env=model.env | {"FORGE_TOKEN": github.token})
        rules = [
            rule(queue, "folder", workspace=str(daemon.work), **keys),
            rule(queue, "repo", **clone, **keys),
            rule(queue, "beside-rules", goal="work", agent=UNCONFINED, workspace=str(daemon.rules)),
        ]
        daemon.start(rules, env=shared_server.env)
        runs = [daemon.fire("folder"), daemon.fire("repo")]
        for run in runs:
            waiting = daemon.wait(run, "awaiting-approval", "failed", "blocked")
            assert "-old\\n+new" in str(waiting["approval"]), waiting
        assert (daemon.work / "a.txt").read_text() == "old\n" and upstream.branches().keys() == {"main"}
        for run in runs:
            daemon.api("POST", f"runs/{run}/approve")
        applied, published = map(daemon.wait, runs)
        assert len(model.requests) == 4

        for name, status in (("notes.txt", "succeeded"), ("more.yaml", "awaiting-approval")):
            content = json.dumps(short_rule("more"))
            model.script = each_conversation(call("write_file", path=name, content=content), say("done"))
            ended = daemon.wait(daemon.fire("beside-rules"), "awaiting-approval", "succeeded", "failed")
            assert (ended["status"], (daemon.rules / name).exists()) == (status, status == "succeeded")
    assert (applied["status"], published["status"]) == ("succeeded", "succeeded")
    assert {path.name: path.read_text() for path in daemon.work.iterdir()} == {"a.txt": "new\n"}
    (pull,) = repo.pull_requests()
    assert upstream.files(pull.head) == {"a.txt": "new\n"}
    assert f"the pull request is {pull.url}" in steps(published, "change")
    assert steps(published, "preflight")[0].endswith("takes it")
    assert "is kept on the remote worker" in daemon.request("GET", f"/api/runs/{runs[0]}/diff").json["error"]


def test_an_approval_is_not_used_on_a_worker_that_lacks_the_change(
    daemon, shared_server, queue, start_worker
):
    script = each_conversation(
        call("write_file", path="a.txt", content="new"),
        call("run_command", command="cp a.txt b.txt"),
        say("done"),
    )
    (other := daemon.folder / "other").mkdir()
    asking = UNCONFINED | {"approve": ["run_command"]}
    rules = [
        rule(queue, "review", goal="work", agent=UNCONFINED, workspace=str(daemon.work), review=True),
        rule(queue, "tool", goal="work", agent=asking, workspace=str(other)),
    ]
    with ScriptedModel(script) as model:
        first = start_worker(shared_server, env=model.env)
        daemon.start(rules, env=shared_server.env)
        review, tool = runs = [daemon.fire("review"), daemon.fire("tool")]
        for run in runs:
            daemon.wait(run, "awaiting-approval")
        first.stop()
        start_worker(shared_server, env=model.env).ready()
        for run in runs:
            daemon.api("POST", f"runs/{run}/approve")

        failed = daemon.wait(review)
        assert (
            failed["failure"] == "repairable" and "is on another worker; retry the run" in failed["message"]
        )
        again = daemon.wait(tool, "awaiting-approval", "succeeded", "failed")
        assert again["status"] == "awaiting-approval" and "the agent starts again" in str(again["trace"])
        assert not [*daemon.work.iterdir(), *other.iterdir()]
        daemon.api("POST", f"runs/{tool}/approve")
        assert daemon.wait(tool)["status"] == "succeeded" and (other / "b.txt").read_text() == "new"
