"""The mirror of a repository: refs, clones, locks, and what git's failures become."""

import asyncio
import os
import shutil
import time

import pytest

from executor.workspace import mirror as mirror_module
from executor.workspace.config import rendered_ref
from executor.workspace.files import try_lock
from executor.workspace.git import Git
from executor.workspace.mirror import Mirror, prune_mirrors
from reactor_core.errors import Repairable, Transient
from tests.support.http_server import Response
from tests.support.upstream import GitServer, Upstream


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path / "upstream", {"a.txt": "main\n"})


@pytest.fixture
def mirror_of(bench, tmp_path):
    return lambda url: Mirror(str(url), tmp_path, bench.services)


async def test_each_kind_of_ref_is_found(upstream, mirror_of):
    main = upstream.branches()["main"]
    fix, tag, pull, stray = (
        upstream.commit(ref, {"a.txt": ref})
        for ref in ("fix/ci", "refs/tags/v1", "refs/pull/7/head", "refs/pull/8/head")
    )
    upstream.git("branch", fix, "main")
    mirror = mirror_of("upstream/acme/widget.git")
    for ref, place in {
        None: ("refs/heads/main", main),
        "fix/ci": ("refs/heads/fix/ci", fix),
        "v1": ("HEAD", tag),
        "refs/pull/7/head": ("HEAD", pull),
        fix: ("HEAD", fix),
        tag[:10]: ("HEAD", tag),
        stray: ("HEAD", stray),
    }.items():
        assert await mirror.fetch(ref) == place, ref
    upstream.git("branch", "-D", "fix/ci")
    for ref in ("fix/ci", "refs/pull/9/head", "1" * 40):
        with pytest.raises(Repairable, match=f'has no branch, tag or commit "{ref}"; see workspace.ref'):
            await mirror.fetch(ref)


def test_an_event_chooses_a_name_and_nothing_more():
    options = ["--upload-pack=touch x", "-f", "+main", "a:b", ":main", "a..b", "../x", "refs/heads/*", "a b"]
    for name in [*options, "main^", "main~1", "@{-1}", "HEAD", "", "a.lock", "a\nb", "\x1b[2J"]:
        with pytest.raises(Repairable, match="which is not the name of a branch or a tag") as caught:
            rendered_ref("workspace.ref", name)
        assert str(caught.value).isprintable()
    assert rendered_ref("workspace.ref", "fix/größe-#1") == "fix/größe-#1"


async def test_a_repository_that_cannot_be_cloned_says_why(tmp_path, upstream, mirror_of):
    upstream.git("symbolic-ref", "HEAD", "refs/heads/gone")
    for url, message in {
        Upstream(tmp_path / "empty").path: "is empty; push a first commit",
        upstream.path: "has no default branch; name a branch in workspace.ref",
        tmp_path / "nowhere": "does not appear to be a git repository",
        " ": "workspace.repo came out empty",
        "http://acme:top/secret@127.0.0.1/acme/widget.git": "write a slash in its password as %2F",
    }.items():
        with pytest.raises(Repairable, match=message) as caught:
            await mirror_of(url).fetch(None)
        assert "secret" not in str(caught.value)


async def test_an_outage_is_transient_and_a_refusal_is_not(upstream, mirror_of):
    with GitServer(upstream) as server:
        mirror = mirror_of(server.url_with_password)
        for reply, failure in [
            (Response(503), Transient),
            (Response(hang_up=True), Transient),
            (Response(403), Repairable),
        ]:
            server.intercept = lambda _, reply=reply: reply
            with pytest.raises(failure, match=f"git fetch failed for {server.repo_url}"):
                await mirror.fetch("main")
        server.intercept = None
        with pytest.raises(Repairable, match="Authentication failed") as caught:
            await mirror_of(server.repo_url.replace("//", "//acme:wrong-password@")).fetch("main")
        assert "wrong-password" not in str(caught.value)


async def test_a_push_is_never_forced_and_may_be_repeated(upstream, mirror_of):
    ours, theirs = (upstream.commit(branch, {"a.txt": branch}) for branch in ("ours", "theirs"))
    mirror = mirror_of(upstream.path)
    await mirror.fetch("main")
    with pytest.raises(Repairable, match="never forces a push"):
        await mirror.push(ours, "theirs", {})
    with pytest.raises(Repairable, match=r"check publish\.branch"):
        await mirror.push(ours, "theirs/below", {})
    await mirror.push(ours, "new", {})
    built_on = upstream.commit("new", {"b.txt": "b"}, parent="new")
    await mirror.push(ours, "new", {})
    assert upstream.branches().items() >= {"theirs": theirs, "new": built_on}.items()


async def test_what_a_killed_git_left_does_not_block_the_mirror(upstream, mirror_of):
    mirror = mirror_of(upstream.path)
    mirror.folder.mkdir(parents=True)
    for name in ("HEAD", "config.lock"):
        (mirror.folder / name).touch()
    upstream.commit("old", {"a.txt": "old"})
    await mirror.fetch("main")
    for name in ("refs/heads/main.lock", "packed-refs.lock"):
        (mirror.folder / name).touch()
    upstream.git("branch", "-D", "old")
    latest = upstream.commit("main", {"a.txt": "new"})
    assert await mirror.fetch("main") == ("refs/heads/main", latest)


async def test_a_mirror_that_another_process_has_locked_is_left_alone(
    bench, upstream, mirror_of, monkeypatch
):
    mirror = mirror_of(upstream.path)
    await mirror.fetch("main")
    other, refused = try_lock(mirror.folder), asyncio.Event()
    (in_use := mirror.folder / "refs/heads/main.lock").touch()
    monkeypatch.setattr(mirror_module, "try_lock", lambda folder: try_lock(folder) or refused.set())
    fetching = asyncio.create_task(mirror.fetch("main"))
    await asyncio.wait_for(refused.wait(), 30)
    prune_mirrors(bench.services.home, before=time.time() + 60)
    assert in_use.exists() and not fetching.done()
    os.close(other)
    await fetching
    prune_mirrors(bench.services.home, before=time.time() + 60)
    assert not mirror.folder.exists()


async def test_a_clone_is_reused_whatever_became_of_its_branch_and_its_mirror(tmp_path, upstream, mirror_of):
    mirror, clone = mirror_of(upstream.path), tmp_path / "clone"
    for branch, loses_mirror in (("fix", False), ("fix/ci", False), ("other", True)):
        upstream.commit(branch, {(name := f"{branch.replace('/', '-')}.txt"): "x"})
        if loses_mirror:
            shutil.rmtree(mirror.folder)
        mirror.check_out(clone, *await mirror.fetch(branch))
        assert {path.name for path in clone.iterdir()} == {".git", "a.txt", name}
        assert Git(clone).line("branch") == f"* {branch}"
        upstream.git("branch", "-D", branch)
