"""Runs git outside the sandbox. It is only ever used on the owner's repositories and on Reactor's own."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from reactor_core.child_variables import login_variables
from reactor_core.errors import Repairable

NO_SCRIPTS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_OWNERS_VARIABLES = ("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL", "GIT_SSL_CAINFO")


class GitError(Repairable):
    """Git failed, or is not installed."""


def git_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _OWNERS_VARIABLES if name in os.environ} | _VARIABLES


@dataclass(frozen=True, slots=True)
class Git:
    """The `git` program in one folder. Each call blocks."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def run(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        check: bool = True,
    ) -> bytes:
        """Its output. Without `check`, a failure gives no output in place of an error."""
        done = self._start(arguments, stdin, stdout)
        if done.returncode and check:
            raise GitError(f"git {arguments[0]} failed in {self.folder}: {complaint(done.stderr)}")
        return b"" if done.returncode else done.stdout or b""

    def line(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, check=check)).removesuffix("\n")

    def succeeds(self, *arguments: str) -> bool:
        return not self._start(arguments, b"", None).returncode

    def with_env(self, **variables: str | Path) -> "Git":
        return Git(self.folder, {**self.env, **{name: str(value) for name, value in variables.items()}})

    def path(self, option: str) -> Path:
        """Such as `--git-common-dir`."""
        return (self.folder / self.line("rev-parse", option)).resolve()

    def _start(
        self, arguments: Iterable[str], stdin: bytes | IO[bytes], stdout: IO[bytes] | None
    ) -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                ["git", "-C", str(self.folder), *NO_SCRIPTS, *arguments],
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=login_variables() | git_variables() | dict(self.env),
                start_new_session=True,  # Ctrl-C must not stop it half way.
            )
        except FileNotFoundError:
            raise GitError("git is not installed; install it") from None


def complaint(stderr: bytes) -> str:
    """What git said, in one line."""
    lines = stderr.decode(errors="replace").splitlines()
    return " ".join(line.strip() for line in lines if line.strip() and not line.startswith("hint:"))


def split_names(output: bytes) -> list[str]:
    """The items of an output that was asked for with `-z`."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def join_names(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def c_quoted(path: str) -> str:
    """A path in the quoted form that git reads, whatever its bytes."""
    plain = range(32, 127)
    return (
        '"'
        + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(path))
        + '"'
    )
