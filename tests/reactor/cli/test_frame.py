import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys

import pytest

from reactor import __version__
from reactor.cli import commands
from reactor.home import Home
from tests.support.daemon import ROOT
from tests.support.http_server import HttpServer, Response

COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]


def imported_by(daemon, *arguments):
    done = daemon.cli(*arguments, env={**daemon.env, "PYTHONPROFILEIMPORTTIME": "1"})
    return set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))


def test_help_puts_every_command_in_a_group_with_a_summary(daemon):
    done = daemon.cli()
    assert done.returncode == 0
    assert set(COMMANDS) <= set(re.findall(r"^  (\w+)  +\w", done.stdout, re.MULTILINE))
    assert "More:" not in done.stdout


def test_the_manual_has_every_command():
    manual = (ROOT / "docs/cli.md").read_text()
    assert [name for name in COMMANDS if not re.search(rf"^\| `{name}\b", manual, re.MULTILINE)] == []


def test_the_version_is_printed(daemon):
    assert daemon.cli("--version").stdout == f"reactor {__version__}\n"


def test_help_and_json_may_come_before_the_command(daemon):
    assert daemon.cli("help", "token").stdout.startswith("Usage: reactor token")
    assert json.loads(daemon.cli("--json", "token").stdout)["kind"] == "owner"


@pytest.mark.parametrize("word", ["histroy", "logs"])
def test_a_mistyped_command_gets_the_nearest_one(daemon, word):
    done = daemon.cli(word)
    assert (done.returncode, done.stdout) == (2, "")
    assert 'did you mean "history"?' in done.stderr


def test_without_a_daemon_the_error_says_how_to_start_one(daemon):
    done = daemon.cli("list")
    assert (done.returncode, done.stdout) == (3, "")
    assert "reactor serve" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["status", "ecko"], 1, 'did you mean "echo"'),
        (["pause", "rules/echo.yaml"], 1, "is not the name of a rule"),
        (["trace", "banana"], 1, "is not a run id"),
        (["history", "--limit", "0"], 2, "--limit"),
        (["define", "absent.yaml"], 1, "absent.yaml: No such file"),
    ],
)
def test_under_json_an_error_is_json_on_standard_error(served, arguments, code, words):
    done = served.cli(*arguments, "--json")
    assert (done.returncode, done.stdout) == (code, "")
    assert words in json.loads(done.stderr)["error"]


def test_home_may_stand_before_or_after_the_command(daemon, served):
    for arguments in (("--home", served.home, "token"), ("token", "--home", served.home)):
        assert daemon.cli(*arguments).stdout.strip() == served.token()


def test_tokens_made_without_a_daemon_are_the_ones_it_then_takes(daemon):
    tokens = [daemon.cli("token", *flag).stdout.strip() for flag in ([], ["--webhook"], ["--agent"])]
    assert len(set(tokens)) == 3
    daemon.start("{name: a, source: {kind: webhook}, actions: [{kind: log, text: a}]}")
    assert daemon.hook("a", headers={"X-Reactor-Token": tokens[1]}, token=None).status == 202


@pytest.mark.parametrize("arguments", [["history"], ["--help"]])
def test_a_closed_pipe_ends_a_command_quietly(served, arguments):
    served.fire("echo")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "reactor", *arguments]
    done = subprocess.run(command, env=served.env, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("arguments", [["status"], ["--help"]])
def test_a_command_loads_nothing_of_the_daemon(served, arguments):
    modules = imported_by(served, *arguments)
    assert "reactor.client" in modules
    assert not modules & {"reactor.engine", "executor", "sources", "rich", "anyio", "httpx", "yaml"}


_COMPLETE_IN = {
    "bash": 'eval "$(reactor completion bash)"; COMP_WORDS=(reactor $1 "$2"); COMP_CWORD=2;'
    ' _reactor_completion reactor; printf "%s\\n" "${COMPREPLY[@]}"',
    "fish": 'reactor completion fish | source; complete -C "reactor $argv[1] $argv[2]"',
    "zsh": 'compdef() { :; }; _arguments() { print -r -- "$@"; }; eval "$(reactor completion zsh)";'
    ' words=(reactor $1 "$2"); CURRENT=3; _reactor_completion',
}


@pytest.mark.parametrize("shell", _COMPLETE_IN)
def test_the_shell_completes_rule_names_and_run_ids(served, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "reactor").write_text(f'#!/bin/sh\nexec {sys.executable} -m reactor "$@"\n')
    (tmp_path / "reactor").chmod(0o755)
    env = {**served.env, "PATH": f"{tmp_path}:{served.env['PATH']}", "HOME": str(tmp_path)}

    def offered(*words):
        command = [shell, "-c", _COMPLETE_IN[shell], *([] if shell == "fish" else [shell]), *words]
        return re.findall(r"[\w-]+", subprocess.check_output(command, env=env, text=True))

    run = served.fire("echo")
    names = offered("pause", "ec")
    assert "echo" in names and "risky" not in names
    assert run in offered("trace", "run")


def test_a_daemon_that_still_runs_the_last_release_is_named_as_the_cause(daemon):
    def answer(request):
        return Response(body=b"[]" if request.path == "/api/doctor" else b"{}")

    home = Home(daemon.home)
    with HttpServer(answer) as old, home.claim():
        address = {"url": f"http://127.0.0.1:{old.port}", "pid": os.getpid()}
        (daemon.home / "daemon.json").write_text(json.dumps(address))
        for done in (daemon.cli("status"), daemon.cli("doctor")):
            assert done.returncode == 1 and "Traceback" not in done.stderr
            assert "the daemon runs version 0.1.0" in done.stdout + done.stderr
