"""How an MCP server is started or reached.

A server's program runs as the owner, with its keys. So nothing that the agent can write may decide
what that program is: not its folder, not PATH, and not a file that its command names.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from executor.agents.mcp.config import McpServer
from reactor_core.credentials import is_plain_word, looks_like_credential
from reactor_core.errors import Repairable
from reactor_core.sandbox.layout import resolve_path
from reactor_core.services import Services
from reactor_core.templates import Scope, render_header, render_text, render_url

_PATH_STARTS = ("./", "../", "~/")
_BETWEEN_PATHS = re.compile(r"""[\s=:,;'"]+""")


@dataclass(frozen=True, slots=True, kw_only=True)
class McpLaunch:
    """One server of a rule, with its templates rendered. It has either `argv` or `url`."""

    name: str
    keys: McpServer
    argv: tuple[str, ...] = ()
    cwd: Path = Path("/")
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class McpLauncher:
    """Plans the servers of one rule. `writable` has the real folders where its agent's files can arrive."""

    def __init__(
        self, rule: str, services: Services, *, base: Path, writable: Collection[Path], scope: Scope
    ) -> None:
        self._folder = services.private_folder(rule, "mcp")
        self._environment = services.environment
        self._base = base
        self._writable = writable
        self._scope = scope

    def plan(self, name: str, keys: McpServer) -> McpLaunch:
        """Raises `Repairable` with the fix, if the server cannot be started safely."""
        env = {key: self._expanded(render_text(value, self._scope)) for key, value in keys.env.items()}
        headers = {key: render_header(value, self._scope) for key, value in keys.headers.items()}
        for key, value in (env | headers).items():  # A key may be written out in the rule.
            secret = value.rpartition(" ")[2] if key.lower() == "authorization" else value
            is_key = key.lower() == "authorization" or looks_like_credential(key.replace("-", "_"), value)
            if is_key and not is_plain_word(secret):
                self._environment.protect(secret)
        if keys.command is None:
            return McpLaunch(
                name=name, keys=keys, url=render_url(keys.url or "", self._scope), headers=headers
            )
        program, *arguments = map(self._expanded, keys.command)
        folders = [each for each in os.get_exec_path(env if "PATH" in env else None) if each.startswith("/")]
        env["PATH"] = os.pathsep.join(each for each in folders if not self._writable_part(each))
        program = str(self._base / program) if "/" in program else program
        found = shutil.which(program, path=env["PATH"]) or shutil.which(
            program, path=os.pathsep.join(folders)
        )
        if found is None:
            raise Repairable(
                f'agent.mcp.{name}: there is no program "{program}"; install it, or give its full path'
            )
        for path in _paths_in(found, _interpreter_line(found), *arguments, *env.values()):
            if folder := self._writable_part(path):
                raise Repairable(
                    f"agent.mcp.{name} uses {path}, and the agent can change what is in {folder}; "
                    "the server runs as you, so keep its files outside that folder"
                )
        # Programs such as npx and uv also look for a project in the folders above.
        cwd = Path("/") if self._writable_part(str(self._folder)) else self._folder
        return McpLaunch(name=name, keys=keys, argv=(found, *arguments), cwd=cwd, env=env)

    def _expanded(self, word: str) -> str:
        """A server does not start in the rule's folder, so the rule's relative paths are written out."""
        if word in (".", "..") or word.startswith(_PATH_STARTS):
            return os.path.normpath(self._base / Path(word).expanduser())
        return word

    def _writable_part(self, path: str) -> Path | None:
        resolved = resolve_path(Path(path))
        places = (resolved.real, *resolved.links)
        return next((top for top in self._writable if any(each.is_relative_to(top) for each in places)), None)


def _interpreter_line(program: str) -> str:
    """A script that pip has installed names its virtual environment there."""
    with suppress(OSError), Path(program).open("rb") as file:
        if (line := file.readline(4096)).startswith(b"#!"):
            return os.fsdecode(line[2:]).strip()
    return ""


def _paths_in(*words: str) -> Iterator[str]:
    for word in words:
        for piece in (word, *_BETWEEN_PATHS.split(word)):
            if piece.startswith("/") and "\0" not in piece:
                yield piece
