"""The tutorial's commands work as the page shows them, and the guides have the rules of the examples."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from reactor.demo.model import scripted_model
from tests.support.daemon import ROOT, eventually
from tests.support.launch import inherited_environment, run_reactor, start_reactor

TUTORIAL = ROOT / "docs/tutorial.md"
GUIDES = sorted((ROOT / "docs/how-to").glob("*.md"))
STEP = re.compile(r"```sh\n([^`]*)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
# These show the result of an earlier step, so a reader who is too quick types them again.
REPEATABLE = ("reactor explain", "reactor history")


class Terminals:
    """The reader's two terminals. One runs the daemon, and the other keeps its folder and variables."""

    def __init__(self, folder, **variables):
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        self.env = inherited_environment() | {"HOME": str(folder), "PWD": str(folder), "PATH": path}
        self.env |= variables
        self._first_env, self._folder, self._daemon = self.env, folder, None

    def type(self, line):
        """All that the command prints."""
        program, *arguments = (re.sub("^~", str(self._folder), word) for word in shlex.split(line))
        if program != "reactor":
            return self._run_in_shell(line)
        if {"serve", "--serve"} & set(arguments):
            return self._start_daemon(arguments)
        done = run_reactor(*arguments, env=self.env, cwd=self.env["PWD"], input="")
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return done.stdout + done.stderr

    def stop_daemon(self):
        if self._daemon:
            self._daemon.send_signal(signal.SIGINT)
            assert self._daemon.wait(40) == 0

    def _run_in_shell(self, line):
        script = ["bash", "-c", f"{line} 2>&1; env -0 >&2"]
        done = subprocess.run(script, env=self.env, cwd=self.env["PWD"], capture_output=True, text=True)
        self.env = dict(entry.split("=", 1) for entry in done.stderr.split("\0") if entry)
        return done.stdout

    def _start_daemon(self, arguments):
        self.stop_daemon()
        log = self._folder / "first-terminal"
        with log.open("w") as output:
            self._daemon = start_reactor(
                *arguments, env=self._first_env, cwd=self._folder, stdout=output, stderr=output
            )
        eventually(lambda: "Reactor is ready" in log.read_text(), log.read_text)
        return log.read_text()


def has_lines(output, shown):
    """Whether the page's lines come in this order. An ellipsis stands for the rest of a line, or a part."""
    lines = (".*".join(re.escape(part.strip()) for part in line.split("…")) for line in shown.splitlines())
    return re.search("(?s:.*)".join(lines), output)


def follow_step(terminals, commands, shown):
    output = []

    def matches():
        output[:] = map(terminals.type, commands.splitlines())
        return has_lines("".join(output), shown)

    repeats = commands.startswith(REPEATABLE)
    eventually(matches, lambda: f"{commands}to print:\n{shown}but got:\n{''.join(output)}", 60 * repeats)


def test_a_reader_can_follow_the_tutorial(tmp_path):
    install, *steps = STEP.findall(TUTORIAL.read_text())
    assert install == ("uv tool install .\n", "")  # The tests run on an installation already.
    with scripted_model() as provider:
        terminals = Terminals(tmp_path, DEEPSEEK_BASE_URL=provider, REACTOR_PORT="0")
        try:
            for commands, shown in steps:
                follow_step(terminals, commands, shown)
            assert "+    return sum(price * quantity" in terminals.type("reactor diff run-2")
        finally:
            terminals.stop_daemon()


def working_keys(document):
    """An example is disabled, and may have tests. A guide leaves both out."""
    if "rules" in document:
        return document | {"rules": [*map(working_keys, document["rules"])]}
    return {key: value for key, value in document.items() if key not in ("enabled", "tests")}


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_has_the_rules_of_the_examples_that_it_names(guide):
    text = guide.read_text()
    rules = re.findall(r"from \[([\w-]+\.yaml)\][^|]*?```yaml\n(.*?)```", text, re.DOTALL)
    assert rules
    for name, shown in rules:
        example = yaml.safe_load((ROOT / "rules-examples" / name).read_text())
        assert yaml.safe_load(shown) == working_keys(example)
