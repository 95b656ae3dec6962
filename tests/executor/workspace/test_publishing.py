"""Rules with `workspace: {repo}` and `publish`, through the real executor."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import psutil
import pytest

from executor.outcome import Ending
from executor.spec.request import Plan, RunRequest
from executor.spec.work import Work
from reactor_core.errors import Conflict, FailureClass
from reactor_core.event import Event
from tests.support.backends import open_rig
from tests.support.forges import FakeGitHub, FakeGitLab
from tests.support.http_server import Response
from tests.support.model import call, each_conversation, say
from tests.support.remote import shell
from tests.support.upstream import GitServer, Upstream

FILES = {"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.log\n"}
COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"
ANSWER = "Repair the widget\n\nIt was broken."
OWNERS_SETTINGS = """
[url "git@forge.invalid:"]
    insteadOf = work:
[ssh]
    variant = simple
[safe]
    bareRepository = explicit
[core]
    sshCommand = {owner}/ssh
    autocrlf = true
    hooksPath = {owner}/template/hooks
    attributesFile = {owner}/attributes
[init]
    templateDir = {owner}/template
[filter "shout"]
    clean = tr a-z A-Z
    smudge = tr a-z A-Z
[push]
    default = matching
    followTags = true
    gpgSign = true
[commit]
    gpgSign = true
[remote "origin"]
    mirror = true
    pushurl = /dev/null
[user]
    name = Owner
    email = owner@example.com
"""


class Scene:
    """An executor, and a repository for its rules to clone."""

    def __init__(self, rig):
        self.rig = rig
        self.upstream = Upstream(rig.folder / "upstream", FILES)
        self._numbers = count(1)

    def request(self, command=None, *, payload=None, repo=None, ref=None, **keys):
        """A run with `command` as its only action, or else with a goal. It publishes by default."""
        workspace = {"repo": repo or str(self.upstream.path), "ref": ref}
        task = {"actions": [shell(command)]} if command else {"goal": "Repair it."}
        work = Work.model_validate({"workspace": workspace, "publish": {}, **task, **keys})
        run = f"r{next(self._numbers)}"
        event = Event(id=run, time=time.time(), payload=payload, meta={})
        return RunRequest(run, Plan("rule", work, self.rig.folder, None), event, key=run)

    def agent_runs(self, command):
        self.rig.model.script = each_conversation(call("run_command", command=command), say(ANSWER))

    async def execute(self, request, after=None, **fields):
        fields |= {"checkpoint": after.checkpoint} if after else {}
        return await self.rig.executor.execute(replace(request, **fields), self.rig.host)

    async def succeed(self, request, after=None, **fields):
        outcome = await self.execute(request, after, **fields)
        assert outcome.ending is Ending.SUCCEEDED, f"{outcome.message}\n{self.trace}"
        return outcome

    @property
    def trace(self):
        return "\n".join(step.text for step in self.rig.host.steps)


@pytest.fixture
async def scene(tmp_path, tmp_path_factory, monkeypatch):
    (tmp_path / "owner").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "owner"))
    async with open_rig("builtin", tmp_path, tmp_path_factory, monkeypatch) as rig:
        yield Scene(rig)


def with_pull_request(scene, forge, monkeypatch, **keys):
    monkeypatch.setenv("FORGE_TOKEN", forge.token)
    repo = forge.create_repo("widget", git_dir=scene.upstream.path)
    return repo, {"token": "{{ env.FORGE_TOKEN }}", "kind": forge.kind, "api_url": forge.api_url, **keys}


@pytest.mark.parametrize(
    ("command", "subjects"),
    [
        ("true", ["Repair the widget"]),
        (f"git add -A; {COMMIT} -m All", ["All"]),
        (f"git checkout -qb mine; git add a.txt; {COMMIT} -m Part", ["Repair the widget", "Part"]),
        (
            f"git checkout -q --detach; echo x | tee x >>.gitignore; git add -f x; {COMMIT} -am Stray;"
            "rm x; git checkout -q main -- .gitignore",
            ["Repair the widget", "Stray"],
        ),
        ("git checkout -q --orphan empty", ["Repair the widget"]),
        ("git reset -q --soft HEAD~1", ["Repair the widget"]),
    ],
    ids=["uncommitted", "committed", "part on a branch", "detached and taken back", "orphan", "behind"],
)
async def test_the_pushed_tree_is_the_verified_files(scene, command, subjects):
    cloned = scene.upstream.commit("main", {"b.txt": "later\n"})
    scene.agent_runs(f"echo fixed >a.txt; rm b.txt; mkdir d; echo new >d/c.txt; echo x >out.log; {command}")
    await scene.succeed(scene.request())
    files = {".gitignore": "*.log\n", "a.txt": "fixed\n", "d/c.txt": "new\n"}
    assert scene.upstream.files("reactor/r1") == files
    assert scene.upstream.git("log", "--format=%s", "main..reactor/r1").splitlines() == subjects
    assert scene.upstream.git("merge-base", "main", "reactor/r1").strip() == cloned
    assert scene.upstream.branches().keys() == {"main", "reactor/r1"}
    assert "git ignores out.log, so that is left out" in scene.trace


async def test_each_run_gets_a_fresh_clone_and_an_empty_change_pushes_nothing(scene):
    litter = (
        f"git branch left; git tag left; git config left.over 1; echo x >a.txt; git -c user.name=A "
        f"-c user.email=a@example.com stash -q; echo x >left.log; {COMMIT} --allow-empty -m Nothing"
    )
    look = "git for-each-ref --format='%(refname)'; git status -s --ignored; git config left.over;"
    look += "git log --format=%s"
    await scene.succeed(scene.request(litter))
    seen = await scene.succeed(scene.request(look))
    assert seen.summary.split() == ["refs/heads/main", "refs/remotes/origin/main", "Work"]
    assert scene.upstream.branches().keys() == {"main"}
    assert "nothing was changed, so nothing is pushed" in scene.trace


async def test_runs_go_side_by_side_on_the_refs_that_their_events_name(scene, tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    scene.upstream.commit("refs/pull/1/head", {"b.txt": "pull\n"})
    command = (
        f"cp b.txt copy; mktemp -p {meeting}; until [ $(ls {meeting} | wc -l) = 2 ]; do sleep 0.02; done"
    )
    keys = {"ref": "{{ payload }}", "agent": {"write": [str(meeting)]}}
    requests = [scene.request(command, payload=ref, **keys) for ref in ("main", "refs/pull/1/head")]
    await asyncio.gather(*map(scene.succeed, requests))
    assert [scene.upstream.files(f"reactor/{run}")["copy"] for run in ("r1", "r2")] == ["b\n", "pull\n"]


async def test_a_bad_name_from_an_event_or_a_failed_check_pushes_nothing(scene):
    before = scene.upstream.branches()
    for keys, message in [
        ({"ref": "{{ payload }}"}, 'workspace.ref came out as "+a:main"'),
        ({"publish": {"branch": "{{ payload }}"}}, 'publish.branch came out as "+a:main"'),
        ({"verify": [{"kind": "command", "run": "grep right a.txt"}]}, "grep right a.txt"),
    ]:
        outcome = await scene.execute(scene.request("echo wrong >a.txt", payload="+a:main", **keys))
        assert outcome.failure is FailureClass.REPAIRABLE and message in outcome.message
    assert scene.upstream.branches() == before


async def test_work_on_the_cloned_branch_is_done_again_if_that_has_moved(scene, monkeypatch):
    monkeypatch.setenv("BRANCH", "develop")
    scene.upstream.commit("develop", {})
    branch = "{{ env.BRANCH }}"
    request = scene.request("cp b.txt a.txt", ref=branch, publish={"branch": branch}, review=True)
    waiting = await scene.execute(request)
    theirs = scene.upstream.commit("develop", {"b.txt": "theirs\n"}, parent="develop")
    refused = await scene.execute(request, waiting, approved=True)
    assert "retry the run to do the work again" in refused.message
    assert scene.upstream.branches()["develop"] == theirs
    await scene.succeed(request, await scene.execute(request, refused), approved=True)
    assert scene.upstream.files("develop") == FILES | {"a.txt": "theirs\n", "b.txt": "theirs\n"}


async def test_a_kept_change_is_published_once_the_rule_says_where(scene):
    request = scene.request("echo fixed >a.txt", publish=None)
    await scene.succeed(request)
    assert "the change is kept" in scene.trace and scene.upstream.branches().keys() == {"main"}
    kept = await scene.rig.executor.kept_changes(request.key)
    change = kept.latest()["work"]
    assert b"+fixed" in await kept.patch(change, whole=True)
    with pytest.raises(Conflict, match="the rule has no `publish`"):
        await kept.publish(change, request)
    await kept.publish(change, replace(request, plan=scene.request("echo fixed >a.txt").plan))
    assert scene.upstream.files("reactor/r1") == FILES | {"a.txt": "fixed\n"}


async def test_a_change_to_ci_waits_and_its_follow_ups_see_its_own_files(scene):
    scene.agent_runs(
        f"mkdir -p .github/workflows; echo ci >.github/workflows/ci.yml; echo 1 >a.txt; {COMMIT} -am 1"
    )
    look = shell("cat a.txt b.txt .github/workflows/ci.yml built; git log -1 --format=%s")
    first = scene.request(setup=[shell("echo built >built")], on_success=[look])
    waiting = await scene.execute(first)
    (question,) = waiting.asks
    assert question["tool"] == "publish" and "ci.yml" in question["arguments"]["reasons"][0]
    assert "+ci" in question["arguments"]["diff"] and scene.upstream.branches().keys() == {"main"}
    await scene.succeed(scene.request("echo 2 | tee a.txt b.txt", publish={"branch": "main"}))
    await scene.succeed(first, waiting, approved=True)
    assert scene.rig.host.steps[-1].text.split()[-5:] == ["1", "b", "ci", "built", "1"], scene.trace
    assert scene.upstream.files("reactor/r1") == FILES | {"a.txt": "1\n", ".github/workflows/ci.yml": "ci\n"}
    assert len(scene.rig.model.requests) == 2


async def test_outages_and_a_bad_token_cost_no_second_turn_push_or_pull_request(scene, monkeypatch):
    def loses_the_answer(server, path):
        def intercept(request):
            if (
                request.method == "POST"
                and request.path.endswith(path)
                and server.answer(request).status < 300
            ):
                server.intercept = None
                return Response(502)
            return None

        server.intercept = intercept

    scene.agent_runs("echo fixed >a.txt")
    told = "{{ run.branch }} {{ run.pull_request }} {{ run.changes[0].path }} +{{ run.changes[0].added }}"
    with GitServer(scene.upstream) as server, FakeGitHub() as github:
        repo, keys = with_pull_request(scene, github, monkeypatch)
        request = scene.request(
            repo=server.url_with_password,
            publish={"pull_request": keys},
            verify=[{"kind": "command", "run": "grep fixed a.txt"}],
            on_success=[{"kind": "log", "text": told}],
        )
        loses_the_answer(server, "git-receive-pack")
        loses_the_answer(github, "pulls")
        outcome = None
        for token, failure, message in [
            (github.token, FailureClass.TRANSIENT, "git push failed"),
            ("an-expired-token", FailureClass.REPAIRABLE, "set a new one in publish.pull_request.token"),
            (github.token, FailureClass.TRANSIENT, "GitHub answered 502"),
        ]:
            monkeypatch.setenv("FORGE_TOKEN", token)
            outcome = await scene.execute(request, outcome)
            assert outcome.failure is failure and message in outcome.message, outcome.message
        await scene.succeed(request, outcome)
    (pull,) = repo.pull_requests()
    assert (pull.head, pull.base, pull.title, pull.draft) == (
        "reactor/r1",
        "main",
        "Repair the widget",
        False,
    )
    assert "It was broken." in pull.body and "grep fixed a.txt" in pull.body
    assert f"reactor/r1 {pull.url} a.txt +1" in scene.trace
    assert len(scene.rig.model.requests) == 2
    assert sum(each.method == "POST" and each.path.endswith("receive-pack") for each in server.requests) == 1


async def test_the_keys_of_a_pull_request(scene, monkeypatch):
    scene.upstream.commit("release", {})
    with FakeGitLab() as gitlab:
        texts = {
            "title": "Fix\n{{ payload }}",
            "body": "In {{ run.changes[0].path }}",
            "base": "{{ payload }}",
        }
        repo, keys = with_pull_request(scene, gitlab, monkeypatch, draft=True, **texts)
        publish = {"branch": "main", "pull_request": keys}
        before = scene.upstream.branches()
        refused = await scene.execute(scene.request("echo 1 >a.txt", payload="main", publish=publish))
        assert "into itself" in refused.message and scene.upstream.branches() == before
        await scene.succeed(scene.request("echo 1 >a.txt", payload="release", publish=publish))
    (pull,) = repo.pull_requests()
    assert (pull.head, pull.base, pull.title, pull.body) == (
        "main",
        "release",
        "Draft: Fix release",
        "In a.txt",
    )


@pytest.mark.parametrize("password_from", ["the address", "a credential helper"])
async def test_only_the_daemons_git_has_the_credentials(scene, monkeypatch, tmp_path, password_from):
    stored, command_lines = tmp_path / "owner/.git-credentials", []
    (tmp_path / "owner/.gitconfig").write_text("[credential]\nhelper = store\n")
    scene.agent_runs(
        f"env; git config --global -l; git config --local -l; git remote -v; "
        f"cat .git/config {stored} {scene.rig.home}/mirrors/*/config; echo fixed >a.txt"
    )

    def note_command_lines(_):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                command_lines.extend(process.cmdline())

    with GitServer(scene.upstream) as server, FakeGitHub() as github:
        server.intercept = note_command_lines
        repo, keys = with_pull_request(scene, github, monkeypatch)
        if password_from == "the address":
            monkeypatch.setenv("REPO", server.url_with_password)
        else:
            monkeypatch.setenv("REPO", server.repo_url)
            stored.write_text(server.url_with_password.removesuffix("/acme/widget.git") + "\n")
        await scene.succeed(scene.request(repo="{{ env.REPO }}", publish={"pull_request": keys}))
    seen = scene.rig.model.requests[1].tool_results[0]
    assert "remote.origin.url" in seen and "helper" not in seen
    in_home = [path.read_bytes().decode("latin-1") for path in scene.rig.home.rglob("*") if path.is_file()]
    host = scene.rig.host
    everything = "\n".join(
        [seen, *in_home, *command_lines, repr((host.steps, host.saved, repo.pull_requests()))]
    )
    assert server.repo_url in command_lines
    assert "ssword" not in everything and github.token not in everything
    assert stored.exists() == (password_from == "a credential helper")


async def test_the_owners_git_settings_work_or_do_no_harm(scene, tmp_path):
    owner = tmp_path / "owner"
    (hooks := owner / "template/hooks").mkdir(parents=True)
    scripts = {hooks / name: f"touch {owner}/ran; exit 1" for name in ("pre-push", "reference-transaction")}
    scripts[owner / "ssh"] = (
        f'for last; do :; done; cd {scene.upstream.root}; exec env -i PATH="$PATH" sh -c "$last"'
    )
    for path, script in scripts.items():
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    (owner / "attributes").write_text("* filter=shout\n")
    (owner / ".gitconfig").write_text(OWNERS_SETTINGS.format(owner=owner))
    await scene.succeed(scene.request(r"printf 'new\r\n' >>a.txt", repo="work:acme/widget.git"))
    assert scene.upstream.files("reactor/r1") == FILES | {"a.txt": "a\nnew\r\n"}
    assert scene.upstream.git("log", "-1", "--format=%an", "reactor/r1") == "Owner\n"
    assert not (owner / "ran").exists()
