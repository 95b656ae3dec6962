"""The commands that need no daemon."""

import json
import os
import plistlib
import shlex
import subprocess
import sys
import tomllib
from datetime import datetime
from pathlib import Path

import pytest

from reactor.cli.service_files import launchd_agent, systemd_unit
from reactor.home import Home
from reactor.rules.task_arguments import add_arguments, add_at_arguments
from reactor_core.errors import InvalidInput


@pytest.mark.parametrize(
    ("words", "cron", "prompt"),
    [
        ("0 9 * * 1-5 Summarize the status", "0 9 * * 1-5", "Summarize the status"),
        ("'0 9 * * 1-5' 3 things", "0 9 * * 1-5", "3 things"),
        ("@daily 'Say hello'", "@daily", "Say hello"),
        ("0 0 9 * * MON-FRI Go", "0 0 9 * * MON-FRI", "Go"),
        ("0 9 * * * Sun times today", "0 9 * * *", "Sun times today"),
    ],
)
def test_the_expression_is_told_from_the_prompt(words, cron, prompt):
    assert add_arguments(shlex.split(words), ["a.txt", "status"]) == {"cron": cron, "prompt": prompt}


@pytest.mark.parametrize(
    ("words", "said"),
    [("0 9 * * 1-5", "prompt is missing"), ("0 9 * * * 3 things", "sixth field"), ("tz=UTC", "give a cron")],
)
def test_unclear_words_are_refused(words, said):
    with pytest.raises(InvalidInput, match=said):
        add_arguments(words.split())


def test_a_time_may_have_a_space_in_it():
    arguments = add_at_arguments(["tz=UTC", "2090-01-01", "09:00", "Go", "on"])
    assert arguments == {"time_zone": "UTC", "at": "2090-01-01 09:00", "prompt": "Go on"}


@pytest.mark.parametrize("files", [["README.md", "src"], ["1"]])
def test_a_star_that_the_shell_expanded_is_named(daemon, files):
    for name in files:
        (daemon.work / name).touch()
    line = f"{shlex.quote(sys.executable)} -m reactor cron add 0 9 * * 1-5 Summarize"
    done = subprocess.run(line, shell=True, cwd=daemon.work, env=daemon.env, capture_output=True, text=True)
    assert done.returncode == 1 and "the shell replaced *" in done.stderr


@pytest.mark.parametrize(
    ("expression", "zone", "start", "expected"),
    [
        ("0 9 * * 1-5", "Europe/Berlin", "2026-10-23 09:00", ["2026-10-26T08:00Z", "2026-10-27T08:00Z"]),
        ("30 1 * * *", "America/New_York", "2026-11-01T00:00Z", ["2026-11-01T05:30Z", "2026-11-02T06:30Z"]),
    ],
)
def test_cron_next_lists_times(daemon, expression, zone, start, expected):
    done = daemon.cli("cron", "next", expression, "--tz", zone, "--from", start, "-n", 2, "--json")
    assert list(map(datetime.fromisoformat, json.loads(done.stdout))) == list(
        map(datetime.fromisoformat, expected)
    )


def test_cron_next_follows_the_timezone_setting_and_names_a_bad_start(daemon):
    done = daemon.cli("cron", "next", "@daily", env={**daemon.env, "REACTOR_TIMEZONE": "Asia/Tokyo"})
    assert done.stdout.count("T00:00:00+09:00") == 5
    assert 'cannot count from "soon"' in daemon.cli("cron", "next", "@daily", "--from", "soon").stderr


def test_each_clients_set_up_holds_a_command_that_works_from_any_folder(daemon):
    claude = shlex.split(daemon.cli("connect", "claude-code").stdout)
    codex = tomllib.loads(daemon.cli("connect", "codex").stdout)["mcp_servers"]["reactor"]
    cursor = json.loads(daemon.cli("connect", "cursor").stdout)["mcpServers"]["reactor"]
    command = claude[claude.index("--") + 1 :]
    assert claude[:3] == ["claude", "mcp", "add"] and command[-3:] == ["mcp", "--home", str(daemon.home)]
    assert [codex["command"], *codex["args"]] == command
    assert [cursor["command"], *cursor["args"]] == [*command, "--folder", "${workspaceFolder}"]
    (daemon.work / "typer.py").write_text("raise SystemExit('imported from the project')")
    done = subprocess.run(
        [*command, "--help"], cwd=daemon.work, env=daemon.env, capture_output=True, text=True
    )
    assert "--session" in done.stdout


def test_service_install_writes_a_file_without_keys(daemon, tmp_path):
    env = {**daemon.env, "HOME": str(tmp_path), "XDG_CONFIG_HOME": "", "OPENAI_API_KEY": "sk-of-the-owner"}
    path = Path(json.loads(daemon.cli("service", "install", "../rules", "--json", env=env).stdout)["path"])
    text = path.read_text()
    assert (
        path.is_relative_to(tmp_path) and str(daemon.work / "../rules") in text and str(daemon.home) in text
    )
    assert "sk-of-the-owner" not in text


def test_odd_paths_stay_text_in_a_service_file():
    command, home = ["/my tools/reactor", "serve", '/r/50% "$x" <&>'], Home(Path("/h/$a%b"))
    unit = systemd_unit(command, home).text
    assert 'ExecStart="/my tools/reactor" "serve" "/r/50%% \\"$$x\\" <&>"\n' in unit
    assert 'Environment="REACTOR_HOME=/h/$a%%b" ' in unit
    agent = plistlib.loads(launchd_agent(command, home).text.encode())
    assert agent["ProgramArguments"] == command
    assert agent["EnvironmentVariables"] == {"REACTOR_HOME": "/h/$a%b", "PATH": os.environ["PATH"]}


def test_cron_next_takes_an_expression_without_quotes_unless_the_shell_expanded_it(daemon):
    options = ("--tz", "UTC", "--from", "2030-01-01T00:00Z", "-n", 1, "--json")
    done = daemon.cli("cron", "next", 0, 9, "*", "*", "*", *options)
    assert json.loads(done.stdout) == ["2030-01-01T09:00:00+00:00"]
    (daemon.work / "1").touch()
    assert "the shell replaced *" in daemon.cli("cron", "next", 0, 9, 1, 1, 1).stderr


def test_cron_list_shows_the_zone_of_each_expression(daemon):
    daemon.start()
    daemon.cli("cron", "add", "tz=Asia/Shanghai", "30 18 * * 5", "--remind", "Report")
    assert "30 18 * * 5 (Asia/Shanghai)" in daemon.cli("cron", "list").stdout
