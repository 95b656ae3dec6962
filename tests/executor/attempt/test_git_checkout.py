"""An agent in the owner's git checkout: uncommitted work survives, and commits arrive as objects and refs."""

import asyncio

import pytest

from executor.workspace.copy import PrivateCopy
from reactor_core.errors import Conflict
from tests.support.checkout import command, files_of, git, make_repository, reasons, shell, write

BOTH = pytest.mark.parametrize("folder", ["bubblewrap", "landlock"], indirect=True)
FIX = "sed -i 's/line 8/fixed/' app.txt"


def edit_as_owner(rig):
    write(rig.workspace, {"app.txt": rig.files["app.txt"].replace("line 1", "mine"), "notes.txt": "idea\n"})
    return rig.files


async def test_resetting_and_cleaning_waits_for_the_owner(checkout):
    write(checkout.workspace, {".env": "KEY=1\n", "build/out": "x", "data/2026/a.csv": "1,2"})
    mine = edit_as_owner(checkout)
    outcome = await checkout.do("git checkout -f && git clean -fdx")
    assert reasons(outcome) == [
        "it would delete your uncommitted work in .env, data/2026/a.csv, notes.txt",
        "it would revert or overwrite your uncommitted work in app.txt",
    ]
    assert checkout.files == mine
    assert (await checkout.approve(outcome)).ending == "succeeded"
    assert checkout.git("status", "--porcelain") == ""
    await (await checkout.changes()).undo()
    assert checkout.files == mine


async def test_committing_the_owners_edit_waits_for_the_owner(checkout):
    edit_as_owner(checkout)
    outcome = await checkout.do("echo fix >> lib/util.txt; git commit -qam fix")
    assert reasons(outcome) == ["it would commit your uncommitted work in app.txt"]
    assert checkout.git("log", "--format=%s") == "first"


async def test_an_edit_elsewhere_in_the_file_and_a_move_lose_nothing_so_they_do_not_wait(checkout):
    edit_as_owner(checkout)
    await checkout.succeed(f"{FIX}; mv notes.txt lib/notes.txt")
    assert ("mine" in checkout.files["app.txt"], checkout.files["lib/notes.txt"]) == (True, "idea\n")
    assert "lib/notes.txt" in reasons(await checkout.do("rm lib/notes.txt"))[0]


async def test_what_earlier_runs_wrote_is_not_the_owners_work(checkout):
    await checkout.succeed("echo monday > report.md; echo x > scratch")
    await checkout.succeed("echo tuesday > report.md; rm scratch")
    await checkout.succeed("git add -A; git commit -qm report")
    assert checkout.git("show", "HEAD:report.md") == "tuesday"


@BOTH
async def test_a_commit_fast_forwards_the_branch_and_an_undo_takes_it_back(checkout):
    write(checkout.workspace, {"staged.txt": "mine\n"})
    checkout.git("add", "staged.txt")
    before = checkout.files
    await checkout.succeed(f"{FIX}; git rm -q lib/util.txt; git commit -qm fix app.txt lib; git tag v1")
    assert checkout.git("log", "--format=%s%d") == "fix (HEAD -> main, tag: v1)\nfirst"
    assert checkout.git("status", "--porcelain") == "A  staged.txt"
    checkout.git("fsck", "--strict")
    await (await checkout.changes()).undo()
    assert checkout.git("log", "--all", "--format=%s") == "first"
    assert (checkout.git("status", "--porcelain"), checkout.files) == ("A  staged.txt", before)


async def test_each_run_gets_its_own_branch_and_the_checkout_stays(checkout):
    mine = edit_as_owner(checkout)
    scripts = {
        "one": "git switch -qc one; echo 1 > one.txt; git add one.txt; git commit -qm one",
        "two": "git switch -qc two; echo 2 > two.txt; mkdir build; touch build/out",
    }
    follow_up = shell("echo {{ run.branch }} >&2")
    requests = [checkout.goal(script, rule=name, on_success=follow_up) for name, script in scripts.items()]
    outcomes = await asyncio.gather(*map(checkout.execute, requests))
    assert [outcome.ending for outcome in outcomes] == ["succeeded"] * 2
    for name in scripts:
        assert checkout.git("diff", "--name-only", "main", name) == f"{name}.txt"
    assert {step.data.get("stderr") for step in checkout.host.steps} >= {"one", "two"}
    assert (checkout.git("branch", "--show-current"), checkout.files) == ("main", mine)
    assert "git ignores build" in checkout.trace


async def test_work_on_no_branch_gets_one(checkout):
    await checkout.succeed(f"git switch -q --detach; {FIX}; git commit -qam fix")
    assert checkout.git("log", "--format=%s", f"reactor/{checkout.last.run_id}") == "fix\nfirst"


async def test_losing_commits_waits_for_the_owner(checkout):
    checkout.git("branch", "mine")
    outcome = await checkout.do("git commit -q --amend -m other; git branch -qD mine")
    assert reasons(outcome) == ["it would delete or rewrite main, mine"]


@pytest.mark.parametrize(
    ("meanwhile", "words"),
    [
        (["commit", "--allow-empty", "-m", "mine"], "main was moved"),
        (["switch", "-c", "other"], "is on other now"),
    ],
)
async def test_a_branch_that_the_owner_moves_or_leaves_is_a_conflict(checkout, meanwhile, words):
    before = checkout.files
    outcome = await checkout.do_while(lambda: checkout.git(*meanwhile), f"{FIX}; git commit -qam fix")
    assert words in outcome.message
    assert (checkout.files, "fix" in checkout.git("log", "--all", "--format=%s")) == (before, False)


async def test_an_undo_refuses_once_the_owner_has_built_on_the_commit(checkout):
    await checkout.succeed(f"{FIX}; git commit -qam fix")
    checkout.git("commit", "--allow-empty", "-m", "mine")
    with pytest.raises(Conflict, match="main was moved"):
        await (await checkout.changes()).undo()
    assert "fixed" in checkout.files["app.txt"]


@pytest.mark.parametrize("keys", [{}, {"workspace": {"path": ".", "in_place": True}}])
async def test_gits_settings_and_hooks_never_reach_the_owner(checkout, keys):
    marker = checkout.folder / "ran"
    config = (checkout.workspace / ".git/config").read_text()
    script = (
        f"git config core.fsmonitor 'touch {marker}'; git config filter.x.clean 'touch {marker}';"
        f"echo 'touch {marker}' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit;"
        f"echo '* filter=x' > .git/info/attributes; {FIX}; git commit -qam fix"
    )
    await checkout.succeed(script, keys=keys)
    checkout.git("status")
    checkout.git("commit", "--allow-empty", "-m", "mine")
    assert checkout.git("log", "--format=%s") == "mine\nfix\nfirst"
    assert ((checkout.workspace / ".git/config").read_text(), marker.exists()) == (config, False)


async def test_a_new_repository_arrives_with_its_history_and_without_its_settings(folder):
    await folder.succeed(
        "git init -qb main; git config core.fsmonitor x; touch a; git add a; git commit -qm new"
    )
    assert (folder.git("log", "--format=%s"), folder.git("status", "--porcelain")) == ("new", "")
    assert "fsmonitor" not in (folder.workspace / ".git/config").read_text()
    await folder.succeed("git commit -q --allow-empty -m second")
    assert folder.git("log", "--format=%s") == "second\nnew"


@BOTH
async def test_git_works_in_a_linked_worktree(checkout):
    checkout.git("worktree", "add", "-qb", "topic", linked := checkout.folder / "linked")
    await checkout.succeed(f"{FIX}; git commit -qam fix", workspace=linked)
    assert (git(linked, "log", "--format=%s"), git(linked, "status", "--porcelain")) == ("fix\nfirst", "")
    assert checkout.git("log", "--format=%s") == "first"


@BOTH
async def test_git_works_in_a_subfolder_and_takes_the_rest_for_unchanged(checkout):
    mine = edit_as_owner(checkout)
    script = "echo fix >> util.txt; git status -s > /dev/null && git commit -qam fix; cat ../notes.txt > seen"
    await checkout.succeed(script, workspace=checkout.workspace / "lib")
    assert checkout.git("show", "--name-only", "--format=%s") == "fix\n\nlib/util.txt"
    assert checkout.files == mine | {"lib/util.txt": "util\nfix\n", "lib/seen": ""}
    assert b"a/lib/util.txt" in await checkout.patch()


@BOTH
async def test_commits_in_a_submodule_arrive_from_above_it_and_from_inside_it(checkout):
    make_repository(origin := checkout.folder / "origin", {"a.txt": "a\n"})
    checkout.git("submodule", "-q", "add", origin, "sub")
    checkout.git("commit", "-qm", "submodule")
    git(inside := checkout.workspace / "sub", "switch", "-q", "--detach")
    await checkout.succeed("cd sub; echo b >> a.txt; git commit -qam inner; cd ..; git commit -qam outer")
    assert (git(inside, "log", "-1", "--format=%s"), checkout.git("status", "--porcelain")) == ("inner", "")
    await checkout.succeed("echo c >> a.txt; git commit -qam again", workspace=inside)
    assert (git(inside, "log", "-1", "--format=%s"), files_of(inside)) == ("again", {"a.txt": "a\nb\nc\n"})


@pytest.mark.parametrize("second", ["echo broken > app.txt", "echo broken > app.txt; git commit -qam broken"])
async def test_a_retry_pushes_the_files_that_its_own_checks_passed(checkout, second):
    (server := checkout.folder / "server").mkdir()
    keys = {"agent": {"write": [str(server)]}, "verify": command("grep fixed app.txt")}
    push = shell(f"git push -q {server}/remote.git HEAD:main || exit 75")
    failed = await checkout.do(FIX, on_success=[shell("git commit -qam fix"), push], **keys)
    first = checkout.last
    assert (failed.failure, checkout.git("log", "-1", "--format=%s")) == ("transient", "fix")
    await checkout.succeed(second, rule="other")
    git(server, "init", "-q", "--bare", "remote.git")
    assert (await checkout.retry(failed, first)).ending == "succeeded"
    assert git(server / "remote.git", "log", "--format=%s", "main") == "fix\nfirst"
    assert "fixed" in git(server / "remote.git", "show", "main:app.txt")
    assert checkout.files["app.txt"] == "broken\n"


async def test_a_follow_up_can_commit_what_the_agent_left_on_its_branch(checkout):
    await checkout.succeed(f"git switch -qc fix; {FIX}", on_success=shell("git commit -qam 'by the rule'"))
    assert checkout.git("log", "--format=%s", "fix") == "by the rule\nfirst"


async def test_on_failure_cannot_commit_unverified_work(checkout):
    before = checkout.files
    await checkout.do(FIX, verify=command("false"), on_failure=shell("git commit -qam broken"))
    assert (checkout.git("log", "--all", "--format=%s"), checkout.files) == ("first", before)


async def test_a_file_in_the_hooks_folder_of_the_repository_waits(checkout):
    checkout.git("config", "core.hooksPath", "tools")
    outcome = await checkout.do("mkdir tools; echo x > tools/pre-commit")
    assert reasons(outcome) == ["it changes tools/pre-commit, one of git's hooks"]


def add_branch(rig, name, files):
    rig.git("switch", "-qc", name)
    write(rig.workspace, files)
    rig.git("add", "-A")
    rig.git("commit", "-qm", name)
    rig.git("switch", "-q", "main")


NOT_BROKEN = command("! grep broken app.txt")
BREAK = "echo broken > app.txt; git commit -qam broken"


@pytest.mark.parametrize(
    ("script", "branch"),
    [
        (f"git switch -qc fix; {BREAK}; git switch -q main", "fix"),
        (f"{BREAK}; git checkout -q HEAD~ -- .", "main"),
    ],
)
async def test_commits_that_the_checks_did_not_see_wait_for_the_owner(checkout, script, branch):
    outcome = await checkout.do(script, verify=NOT_BROKEN)
    assert reasons(outcome) == [
        f"the new commits on {branch} have other files than those that passed the checks"
    ]
    assert "+broken" in outcome.asks[0]["arguments"]["diff"]


async def test_a_branch_arrives_with_the_files_that_passed(checkout):
    write(checkout.workspace, {"notes.txt": "mine\n"})
    await checkout.succeed(
        f"git switch -qc fix; {BREAK}; git checkout main -- .; touch new", verify=NOT_BROKEN
    )
    assert checkout.git("diff", "--name-only", "main", "fix") == "new"
    assert "your uncommitted files, which the branch lacks: notes.txt" in checkout.trace


async def test_work_on_an_existing_branch_is_measured_by_that_branch(checkout):
    add_branch(checkout, "dev", {"junk": "x"})
    await checkout.succeed("git switch -q dev; rm junk")
    assert checkout.git("diff", "--name-only", "main", "dev") == ""
    add_branch(checkout, "tested", {"check.sh": "test -e new\n"})
    await checkout.succeed("git switch -q tested; touch new", verify=command("sh check.sh"))
    outcome = await checkout.do(
        "git switch -q tested; rm new; echo > check.sh", verify=command("sh check.sh")
    )
    assert "protected files taken back" in outcome.message


async def test_work_that_the_owner_stashes_meanwhile_is_not_committed_unasked(checkout):
    edit_as_owner(checkout)
    outcome = await checkout.do_while(
        lambda: checkout.git("stash"), "echo x >> lib/util.txt; git commit -qam fix"
    )
    assert reasons(outcome) == ["it would commit your uncommitted work in app.txt"]


async def test_a_commit_does_not_land_in_the_owners_unfinished_merge(checkout):
    add_branch(checkout, "dev", {"new": "x"})
    merge = ("merge", "--no-ff", "--no-commit", "dev")
    outcome = await checkout.do_while(lambda: checkout.git(*merge), f"{FIX}; git commit -qam fix")
    assert (outcome.failure, checkout.git("log", "--format=%s")) == ("repairable", "first")


async def test_a_follow_up_commits_on_top_of_what_the_owner_did_during_the_review(checkout):
    write(checkout.workspace, {"lib/util.txt": "needed\n"})
    keys = {"verify": command("grep needed lib/util.txt"), "on_success": shell("git commit -qm fix app.txt")}
    waiting = await checkout.do(FIX, review=True, **keys)
    checkout.git("commit", "-q", "--allow-empty", "-m", "mine")
    assert (await checkout.approve(waiting)).ending == "succeeded"
    assert checkout.git("log", "--format=%s") == "fix\nmine\nfirst"
    assert checkout.git("status", "--porcelain") == " M lib/util.txt"


async def test_the_owners_git_at_work_does_not_spoil_the_copy(checkout, monkeypatch):
    copy_files, once = PrivateCopy._copy, [lambda: checkout.git("repack", "-qad")]

    def repack_first(*arguments, **keys):
        while once:
            once.pop()()
        return copy_files(*arguments, **keys)

    monkeypatch.setattr(PrivateCopy, "_copy", repack_first)
    (lock := checkout.workspace / ".git/index.lock").touch()
    await checkout.do_while(lock.unlink, f"{FIX}; git commit -qam fix")
    assert checkout.git("log", "--format=%s") == "fix\nfirst"


async def test_ignored_data_is_the_owners_work_and_what_tools_and_the_runs_actions_make_is_not(checkout):
    write(checkout.workspace, {"data/a.csv": "1,2\n", "coverage.xml": "old\n", ".git/info/exclude": "*.xml"})
    assert "overwrite your uncommitted work in data/a.csv" in reasons(await checkout.do(": > data/a.csv"))[0]
    await checkout.succeed("echo new > coverage.xml; rm input", actions=[shell("echo x > input"), "agent"])


async def test_an_edit_that_the_owner_hides_from_git_is_their_work_too(checkout):
    checkout.git("update-index", "--skip-worktree", "app.txt")
    checkout.git("update-index", "--assume-unchanged", "lib/util.txt", ".gitignore")
    write(checkout.workspace, {"app.txt": "mine\n", "lib/util.txt": "mine\n"})
    assert reasons(await checkout.do("rm .gitignore app.txt; echo agent > lib/util.txt")) == [
        "it would delete your uncommitted work in app.txt",
        "it would revert or overwrite your uncommitted work in lib/util.txt",
    ]


async def test_a_first_commit_arrives_under_whatever_name_and_a_stash_is_reported(folder):
    folder.git("init", "-q", "-b", "master")
    await folder.succeed(
        "echo a > a; git add a; git commit -qm one; git branch -M main; echo b > a; git stash"
    )
    assert (folder.files, folder.git("status", "--porcelain")) == ({"a": "a\n"}, "")
    assert "stash never leaves the copy" in folder.trace


@pytest.mark.parametrize("options", [["--depth=1"], ["--sparse"], ["-c", "core.autocrlf=true"]])
async def test_other_kinds_of_clone_get_only_the_agents_edit(checkout, options):
    checkout.git("commit", "-q", "--allow-empty", "-m", "second")
    git(
        checkout.folder,
        "clone",
        "-q",
        *options,
        f"file://{checkout.workspace}",
        clone := checkout.folder / "clone",
    )
    await checkout.succeed(f"git switch -qc fix; {FIX}", workspace=clone)
    assert (git(clone, "diff", "--numstat", "main", "fix"), git(clone, "status", "-s")) == (
        "1\t1\tapp.txt",
        "",
    )
