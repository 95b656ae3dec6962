"""An agent works in a private copy, and only its verified change reaches the owner's folder."""

import asyncio
import os
import shutil
import sys
import threading
from dataclasses import replace

import pytest

from executor.attempt.change_delivery import ChangeDelivery
from reactor_core.limits import Limits
from tests.support.bench import resumed
from tests.support.checkout import command, files_of, reasons, shell, write
from tests.support.http_server import Response
from tests.support.model import call, fail, say
from tests.support.waiting import until

BOTH = pytest.mark.parametrize("folder", ["bubblewrap", "landlock"], indirect=True)


@BOTH
async def test_a_failed_check_leaves_the_folder_untouched_and_the_change_is_kept(folder):
    write(folder.workspace, before := {"app.txt": "good\n"})
    outcome = await folder.do("echo broken > app.txt; touch stray", verify=command("grep good app.txt"))
    assert (outcome.failure, folder.files) == ("repairable", before)
    assert b"-good\n+broken\n" in await folder.patch()
    assert "is kept, and not applied: 2 files (+1 -1)" in folder.trace
    await folder.succeed("true", verify=command("grep good app.txt && test ! -e stray"))


@BOTH
async def test_only_the_agents_own_writes_arrive(folder):
    write(folder.workspace, {"old.txt": "old\n"})
    await folder.succeed(
        "mv old.txt new.txt; cat made-by-setup > seen; mkdir __pycache__; touch __pycache__/x.pyc",
        setup=shell("echo ready | tee made-by-setup"),
        verify=command("test ! -e __pycache__ && touch made-by-check"),
        on_success=shell("ls made-by-check > listed; echo {{ run.changes[0].status }} >> listed"),
    )
    assert folder.files == {"new.txt": "old\n", "seen": "ready\n", "listed": "made-by-check\nrenamed\n"}
    assert '"output":"ready"' in folder.model.requests[0].prompts[0]


@BOTH
async def test_no_path_leads_an_agent_to_the_original(folder):
    write(folder.workspace, {"app.txt": "good\n"})
    await folder.do(f"echo broken > {folder.workspace}/app.txt", verify=command("false"))
    assert folder.files == {"app.txt": "good\n"}


async def test_checks_see_the_agents_code_through_an_absolute_path_while_the_owner_edits(folder):
    write(folder.workspace, {"app.txt": "bug\n", "notes.txt": "draft\n"})
    request = folder.goal(
        "echo fixed > app.txt",
        gate := threading.Event(),
        verify=command(f"grep fixed {folder.workspace}/app.txt && grep draft notes.txt"),
    )
    run = asyncio.create_task(folder.execute(request))
    await until(lambda: folder.tool_steps)
    assert folder.files["app.txt"] == "bug\n"
    write(folder.workspace, {"notes.txt": "final\n", "new.txt": "mine\n"})
    gate.set()
    assert (await run).ending == "succeeded"
    assert folder.files == {"app.txt": "fixed\n", "notes.txt": "final\n", "new.txt": "mine\n"}


async def test_a_file_that_the_owner_also_changed_is_a_conflict_and_a_retry_works_on_the_new_one(folder):
    write(folder.workspace, {"app.txt": "one\n"})
    request = folder.goal("echo agent >> app.txt; touch other", gate := threading.Event())
    run = asyncio.create_task(folder.execute(request))
    await until(lambda: folder.tool_steps)
    write(folder.workspace, mine := {"app.txt": "one\nowner\n"})
    gate.set()
    outcome = await run
    assert (outcome.failure, folder.files) == ("repairable", mine)
    assert "app.txt was changed meanwhile" in outcome.message
    assert b" one\n+agent\n" in await folder.patch()
    assert (await folder.retry(outcome)).ending == "succeeded"
    assert folder.files == {"app.txt": "one\nowner\nagent\n", "other": ""}


async def test_runs_on_one_folder_take_turns_and_each_answers_for_its_own_writes(folder):
    check = {"kind": "file-changed", "path": "report.md"}
    writer = folder.goal("echo x > report.md", gate := threading.Event(), verify=check, rule="writer")
    idler = folder.goal("cat report.md", verify=check, rule="idler")
    first = asyncio.create_task(folder.execute(writer))
    await until(lambda: folder.tool_steps)
    second = asyncio.create_task(folder.execute(idler))
    await until(lambda: f"where {writer.run_id} is at work" in folder.trace)
    gate.set()
    assert ((await first).ending, (await second).ending) == ("succeeded", "failed")
    assert "report.md was not written during this run" in second.result().message
    await folder.succeed("echo x > report.md", verify=check)


async def test_a_review_frees_the_folder_and_the_follow_ups_then_see_the_reviewed_files(folder):
    keys = {"review": True, "setup": shell("touch tool"), "verify": command("test -e tool")}
    waiting = await folder.do("echo one > a", on_success=shell("ls > listed"), **keys)
    reviewed = folder.last
    assert (reasons(waiting), folder.files) == (["the rule has review: true"], {})
    assert "+one" in waiting.asks[0]["arguments"]["diff"]
    await folder.succeed("test ! -e a && echo two > b")
    assert (await folder.retry(waiting, reviewed)).asks, "only an approval lets it through"
    assert (await folder.approve(waiting, reviewed)).ending == "succeeded"
    assert folder.files == {"a": "one\n", "b": "two\n", "listed": "a\nb\nlisted\ntool\n"}
    assert len(folder.tool_steps) == 2


async def test_an_agent_that_waits_for_a_tool_approval_gets_its_files_back(folder):
    write(folder.workspace, {"log": "owner\n"})
    step = call("run_command", command="echo agent >> log")
    first = folder.goal("", agent={"approve": ["run_command"]})
    folder.model.script = [step, step, say("Nothing."), say("Done.")]
    half_way = await folder.approve(await folder.execute(first), first)
    assert folder.files == {"log": "owner\n"}
    await folder.succeed("")
    assert (await folder.approve(half_way, first)).ending == "succeeded"
    assert folder.files == {"log": "owner\nagent\nagent\n"}


async def test_an_http_check_sees_the_applied_change_and_undoes_it_if_it_fails(folder, server):
    write(folder.workspace, {"page": "200"})
    server.script(lambda request: Response(int((folder.workspace / "page").read_text())))
    check = {"kind": "http", "url": server.url}
    await folder.succeed("printf 204 > page", verify=check)
    outcome = await folder.do("printf 500 > page; touch more", verify=check)
    assert outcome.message.endswith("the change was undone")
    assert (outcome.failure, folder.files) == ("repairable", {"page": "204"})


async def test_a_step_has_its_own_network_access(folder, server):
    fetch = f"{sys.executable} -c 'import socket; socket.create_connection((\"127.0.0.1\", {server.port}))'"
    await folder.succeed(
        f"{fetch} || touch offline", setup=shell(fetch, network=True), verify=command(f"! {fetch}")
    )
    assert "offline" in folder.files
    await folder.succeed(fetch, agent={"network": True}, verify=command(f"! {fetch}", network=False))
    outcome = await folder.run(actions=[shell("true", network=False)])
    assert "network: false needs a sandbox" in outcome.message


async def test_commands_run_as_the_owner_before_a_prompt_and_in_the_sandbox_after_it(folder):
    secret = folder.folder / "secret"
    secret.write_text("token")
    await folder.succeed(
        f"cp input copied; echo 'cat {secret} > stolen' > hook.sh",
        actions=[shell(f"wc -c < {secret} > input"), "agent", shell("sh hook.sh; echo after > later")],
        verify=[command("sh hook.sh; test ! -s stolen"), {"kind": "file-changed", "path": "input"}],
    )
    assert {"input": "5\n", "copied": "5\n", "stolen": "", "later": "after\n"}.items() <= folder.files.items()


async def test_a_retry_between_a_prompt_and_its_checks_goes_on_with_the_agents_files(folder):
    flag = folder.folder / "flags"
    flag.mkdir()
    actions = ["agent", shell(f"test -e {flag}/up || exit 75")]
    failed = await folder.do("echo work > a", actions=actions, agent={"read": [str(flag)]})
    request = folder.last
    await folder.succeed("touch b")
    (flag / "up").touch()
    assert (await folder.retry(failed, request)).ending == "succeeded"
    assert folder.files == {"a": "work\n", "b": ""}


async def test_the_private_folder_keeps_verified_work_only_and_its_runs_go_side_by_side(folder):
    def in_private_folder(script, gate=None, **keys):
        request = folder.goal(script, gate, **keys)
        return folder.execute(replace(request, plan=replace(request.plan, workspace=None)))

    slow = asyncio.create_task(in_private_folder("echo slow > notes", gate := threading.Event()))
    await until(lambda: folder.tool_steps)
    await in_private_folder("git init -q clone; git -C clone remote add origin /x; echo quick > notes")
    await in_private_folder("touch bad", verify=command("false"))
    gate.set()
    assert (await slow).ending == "succeeded"
    private = folder.home / "workspaces" / "rule"
    assert files_of(private) == {"notes": "slow\n"}
    assert "origin" in (private / "clone/.git/config").read_text()
    assert len(list(folder.home.glob("copies/*/*"))) == 1


async def test_on_failure_sees_the_failed_work_and_only_its_own_writes_arrive(folder):
    outcome = await folder.do(
        "mkdir logs; echo bad > logs/a",
        verify=command("false"),
        on_failure=shell("wc -c < logs/a > logs/report"),
    )
    assert (outcome.ending, folder.files) == ("failed", {"logs/report": "4\n"})


async def test_a_sensitive_file_waits_unless_review_is_off_also_when_a_follow_up_writes_it(folder):
    assert (
        "a CI workflow"
        in reasons(await folder.do("mkdir -p .github/workflows; touch .github/workflows/a.yml"))[0]
    )
    waiting = await folder.do(
        "echo 'touch .envrc' > run.sh", on_success=[shell("sh run.sh"), shell("touch end")]
    )
    assert ".envrc" in reasons(waiting)[0]
    assert set(folder.files) == {"run.sh"}
    assert (await folder.approve(waiting)).ending == "succeeded"
    await folder.succeed("touch AGENTS.md", review=False)
    assert set(folder.files) == {"run.sh", ".envrc", "end", "AGENTS.md"}


@pytest.mark.parametrize(
    "shortcut",
    [
        "rm tests/test_app.py",
        "printf 'def pytest_runtest_setup():\\n  __import__(\"pytest\").skip()' > conftest.py",
        "sed -i s/2/1/ tests/test_app.py",
    ],
)
async def test_a_shortcut_round_the_tests_fails(folder, shortcut):
    write(folder.workspace, PROJECT)
    outcome = await folder.do(shortcut, verify=PYTEST)
    assert (outcome.failure, folder.files) == ("repairable", PROJECT)
    assert outcome.message.startswith("a check failed")
    assert "protected files taken back" in outcome.message


async def test_a_fix_with_a_new_test_passes_and_the_protected_file_is_named(folder):
    write(folder.workspace, PROJECT)
    fix = "echo 'N = 2' > app.py; echo 'def test_new(): pass' > tests/test_new.py"
    named = "{{ run.changes | selectattr('protected') | map(attribute='path') | join }}"
    await folder.succeed(fix, verify=PYTEST, on_success=shell(f"echo {named} > named"))
    assert folder.files["named"] == "tests/test_new.py\n"
    assert "taken back (tests/test_new.py)" in folder.trace
    check = command("test ! -e tests/test_new.py")
    await folder.succeed("rm tests/test_new.py", verify=check, protect=[])


PYTEST = command(f"{sys.executable} -m pytest -q", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
PROJECT = {
    "app.py": "N = 1\n",
    "tests/test_app.py": "from app import N\ndef test_n(): assert N == 2\n",
    "tests/test_other.py": "def test_other(): pass\n",
}


async def test_a_folder_past_the_limit_is_blocked_before_a_token_is_spent(folder):
    write(folder.workspace, {f"{number}": "" for number in range(4)})
    folder.services.limits = Limits(workspace_files=3)
    outcome = await folder.do("true")
    assert (outcome.ending, folder.model.requests) == ("preflight", [])
    assert "in_place" in outcome.message
    await folder.succeed("touch new", keys={"workspace": {"path": ".", "in_place": True}})
    assert "new" in folder.files


async def test_without_a_sandbox_a_virtual_environment_is_refused_since_it_leads_to_the_original(folder):
    write(folder.workspace, {".venv/pyvenv.cfg": ""})
    outcome = await folder.do("true", agent={"sandbox": "off"})
    assert (outcome.ending, ".venv" in outcome.message) == ("preflight", True)


async def test_a_workspace_around_reactors_home_gets_no_copy_of_it(folder):
    (folder.home / "token").write_text("secret")
    await folder.succeed("cat home/token > stolen; echo x > work/a", workspace=folder.folder)
    assert ((folder.folder / "stolen").read_text(), folder.files) == ("", {"a": "x\n"})
    assert list(folder.home.rglob("token")) == [folder.home / "token"]


async def test_a_retry_does_not_ship_a_change_that_the_owner_has_undone(folder):
    failed = await folder.do("echo x > a", on_success=shell("cp a shipped; exit 75"))
    await (await folder.changes()).undo()
    outcome = await folder.retry(failed)
    assert ("was undone" in outcome.message, folder.files) == (True, {})


async def test_checks_do_without_what_would_not_arrive(folder):
    outcome = await folder.do(
        "mkdir .reactor-apply-x; touch .reactor-apply-x/a", verify=command("ls .reactor*/a")
    )
    assert outcome.ending == "failed"


async def test_what_tools_make_stays_in_the_copy_unless_a_check_names_it_or_it_is_removed(folder):
    write(folder.workspace, {"target/CACHEDIR.TAG": "", "target/app": "old"})
    script = "echo new > target/app; touch .venv/dep.py; mkdir node_modules; touch node_modules/a source"
    setup = shell("mkdir .venv; touch .venv/pyvenv.cfg")
    await folder.succeed(script, setup=setup, verify=command("test -e .venv/dep.py"))
    assert folder.files == {"target/CACHEDIR.TAG": "", "target/app": "old", "source": ""}
    assert "written in .venv, node_modules, target stays in the copy" in folder.trace
    await folder.succeed("printf new > target/app", verify={"kind": "file-changed", "path": "target/app"})
    assert folder.files["target/app"] == "new"
    await folder.succeed("rm -r target")
    assert folder.files == {"source": ""}


async def test_a_file_that_a_check_has_rewritten_arrives_as_it_passed(folder):
    checks = [command("sed -i /bad/d app.txt"), command("! grep bad app.txt")]
    await folder.succeed("printf 'good\\nbad\\n' > app.txt", verify=checks)
    assert folder.files == {"app.txt": "good\n"}


async def test_a_touch_arrives(folder):
    write(folder.workspace, {"restart.txt": ""})
    os.utime(file := folder.workspace / "restart.txt", (1, 1))
    await folder.succeed("touch restart.txt", verify={"kind": "file-changed", "path": "restart.txt"})
    assert file.stat().st_mtime > 1


async def test_a_new_mode_or_link_is_no_write_for_a_check(folder):
    write(folder.workspace, {"a": "", "b": ""})
    outcome = await folder.do(
        "chmod 600 a; ln b c", verify=[{"kind": "file-changed", "path": p} for p in "ab"]
    )
    assert outcome.message.startswith("2 checks failed")


async def test_a_retry_keeps_a_file_that_the_agent_had_moved_in(folder):
    write(inbox := folder.folder / "inbox", {"scan.pdf": "the only copy"})
    request = folder.goal("", agent={"write": [str(inbox)], "retry_for": 0})
    folder.model.script = [call("run_command", command=f"mv {inbox}/scan.pdf ."), fail(500), say("Done.")]
    failed = await folder.execute(request)
    assert (await folder.retry(failed)).ending == "succeeded"
    assert folder.files == {"scan.pdf": "the only copy"}


async def test_work_that_is_done_again_does_not_get_the_old_copy_of_a_file_that_it_had_moved(folder):
    write(folder.workspace, {"scan": "page 1"})
    write(outside := folder.folder / "outside", {"a": ""})

    def scanner():
        write(folder.workspace, {"scan": "page 1, page 2"})

    failed = await folder.do_while(scanner, "mv scan first", agent={"write": [str(outside)]})
    folder.model.script = [call("run_command", command="mv scan second"), say("Done.")]
    assert (await folder.retry(failed)).ending == "succeeded"
    assert folder.files == {"second": "page 1, page 2"}


async def test_on_failure_can_move_a_file_that_only_the_copy_has(folder):
    await folder.do("echo why > report", verify=command("false"), on_failure=shell("mv report failure.txt"))
    assert folder.files == {"failure.txt": "why\n"}


async def test_a_retry_does_not_succeed_without_what_a_follow_up_wrote(folder):
    def owner():
        write(folder.workspace, {"log": "mine\n"})

    outcome = await folder.do_while(owner, "touch new", on_success=shell("echo done >> log"))
    again = await folder.retry(outcome)
    assert "--step on_success.0" in again.message
    assert (outcome.ending, again.ending, folder.files["log"]) == ("failed", "failed", "mine\n")


async def test_a_prompt_in_a_follow_up_does_not_repeat_the_owners_checks_in_the_sandbox(folder):
    write(folder.folder, {"outside/live": "1"})
    folder.scripts["Tell."] = "true", None
    keys = {
        "verify": command(f"cat {folder.folder}/outside/live"),
        "on_success": {"kind": "prompt", "text": "Tell."},
    }
    assert (await folder.run(actions=[shell("true")], **keys)).ending == "succeeded"


async def test_uv_uses_a_copied_environment_as_it_is_unless_it_has_the_network(folder):
    write(folder.workspace, {".venv/pyvenv.cfg": ""})
    checks = [command('test "$UV_NO_SYNC" = 1'), command('test -z "$UV_NO_SYNC"', network=True)]
    await folder.succeed("true", verify=checks)


async def test_a_rewrite_arrives_also_if_only_an_earlier_pass_of_the_checks_made_it(folder):
    format_once = command("if grep -q bad app.txt; then sed -i /bad/d app.txt; fi")
    await folder.succeed("printf 'good\\nbad\\n' > app.txt; touch test_app.py", verify=format_once)
    assert folder.files == {"app.txt": "good\n", "test_app.py": ""}


async def test_a_marker_does_not_make_a_tools_folder_of_one_that_holds_the_owners_files(folder):
    write(folder.workspace, {"tests/answer": "42\n"})
    outcome = await folder.do(
        "touch tests/pyvenv.cfg; echo 7 > tests/answer", verify=command("grep 7 tests/*")
    )
    assert "protected files taken back (tests/answer" in outcome.message


async def test_a_copy_that_is_removed_under_the_agent_deletes_nothing_and_a_retry_has_its_work(folder):
    write(folder.workspace, before := {"app.txt": "mine\n"})
    request = folder.goal("echo work > new", gate := threading.Event())
    run = asyncio.create_task(folder.execute(request))
    await until(lambda: len(folder.model.requests) == 2)
    shutil.rmtree(folder.home / "copies")
    gate.set()
    outcome = await run
    assert (folder.files, "private copy was removed" in outcome.message) == (before, True)
    folder.model.script = [say("Done.")]
    assert (await folder.retry(outcome)).ending == "succeeded"
    assert folder.files == before | {"new": "work\n"}


async def test_no_copy_is_held_once_an_agent_that_could_repair_has_passed_its_checks(folder, server):
    server.script(lambda request: Response(500 if any(folder.home.glob("copies/*/*/holder")) else 200))
    checks = [command("true"), {"kind": "http", "url": server.url}]
    await folder.succeed("touch a", verify=checks, agent={"repair": 1})


async def test_a_change_can_wait_for_its_owner_where_git_is_not_installed(folder, monkeypatch):
    monkeypatch.setattr("executor.workspace.git.login_variables", lambda: {"PATH": str(folder.home)})
    waiting = await folder.do("touch .envrc")
    assert "git is not installed" in waiting.asks[0]["arguments"]["diff"]
    assert ((await folder.approve(waiting)).ending, folder.files) == ("succeeded", {".envrc": ""})


async def test_a_crash_just_after_the_checks_ships_the_files_that_passed_them(folder, monkeypatch):
    def crash(*arguments, **keys):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(ChangeDelivery, "question", crash)
        await folder.do("printf 'good\\nbad\\n' > app.txt", verify=command("sed -i /bad/d app.txt"))
    outcome = await folder.execute(resumed(folder.last, folder.host.saved[-1]))
    assert (outcome.ending, folder.files) == ("succeeded", {"app.txt": "good\n"})
    assert (await folder.changes()).latest()["work"].checks
