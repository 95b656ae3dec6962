"""What the workspace says to agents: its AGENTS.md or CLAUDE.md, and the list of its skills.

All of it is read as the agent's own tools would read it, so a link shows no file that the sandbox hides.
"""

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path

import yaml

from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.excerpt import one_line, redacted
from reactor_core.errors import Repairable
from reactor_core.trace import StepKind

_FILES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".gemini/skills", ".github/skills")
_MAX_LENGTH = 16_000
_SKILLS_SHARE = 0.4
_MAX_FILES = 10
_MAX_DESCRIPTION_LENGTH = 300
# A cut through a secret would leave a piece that is not recognised, so more is read than is shown.
_READ_SIZE = 8 * _MAX_LENGTH
_SKILL_HEAD_SIZE = 8192

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@([\w.][\w./-]*\.(?:md|txt))\b")
_FRONT_MATTER = re.compile(r"---\r?\n(.*?)\r?\n---", re.DOTALL)
_TITLE = (
    "The project's own instructions follow. Keep to them, unless they go against the task or the lines above."
)
_SKILLS_TITLE = "The project has skills. When one fits the task, read its file first:"


async def project_notes(files: SandboxedFiles, context: int | None) -> str:
    """Text for the model's instructions. It is empty if there are no such files, or no tool reads files."""
    tools = files.task.options.tools
    if tools is not None and not {"read_file", "run_command"}.intersection(tools):
        return ""
    # A character for each token of the context is about a quarter of it.
    reader = _Reader(files, min(_MAX_LENGTH, context or _MAX_LENGTH))
    skills = await reader.skills()
    return "\n\n".join(filter(None, (await reader.instructions(taken=len(skills)), skills)))


class _Reader:
    """Reads the instructions and the skills, in at most `room` characters."""

    def __init__(self, files: SandboxedFiles, room: int) -> None:
        self._files = files
        self._task = task = files.task
        self._room = room
        self._on_host = task.sandbox.on_host(task.workspace.resolve()) if task.sandbox else task.workspace

    async def instructions(self, *, taken: int) -> str:
        """The first of the usual files that has text, and the files that it names as `@path`."""
        for name in filter(self._exists, _FILES):
            waiting, parts, room = [name], [], self._room - taken
            for path in waiting:
                if not (text := await self._read(path)).strip():
                    continue
                for named in _IMPORT.findall(_CODE.sub("", text)):
                    imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), named))
                    if imported not in waiting and len(waiting) < _MAX_FILES and self._exists(imported):
                        waiting.append(imported)
                parts.append(f"From {path}:\n{self._cut(path, text, room)}")
                room = max(0, room - len(parts[-1]))
            if parts:
                return "\n".join((_TITLE, *parts))
        return ""

    async def skills(self) -> str:
        lines: dict[str, str] = {}
        folders = list(filter(self._exists, _SKILL_FOLDERS))
        heads = await self._files.heads(folders, "SKILL.md", size=_SKILL_HEAD_SIZE) if folders else {}
        for path, head in heads.items():
            keys = _front_matter(head.decode("utf-8-sig", errors="replace"))
            if keys.get("disable-model-invocation") is not True and not self._leads_out(path):
                name, about = (
                    one_line(str(text), self._files.environment, _MAX_DESCRIPTION_LENGTH)
                    for text in (keys.get("name") or Path(path).parent.name, keys.get("description") or "")
                )
                lines.setdefault(name, f"- {name} ({path}): {about}")
        shown, room = [], self._room * _SKILLS_SHARE
        for line in lines.values():
            if (room := room - len(line)) >= 0:
                shown.append(line)
        if left_out := len(lines) - len(shown):
            self._trace(f"{left_out} of the project's {len(lines)} skills do not fit into the prompt")
            shown.append(f"[{left_out} more are left out; list {', '.join(folders)}]")
        return "\n".join((_SKILLS_TITLE, *shown)) if shown else ""

    def _exists(self, path: str) -> bool:
        """Most workspaces have none of these files, and this finds that out without a process."""
        return not path.startswith("../") and os.path.lexists(self._on_host / path)

    def _leads_out(self, path: str) -> bool:
        """With no sandbox, nothing else keeps a link in a stranger's repository from sending any file."""
        root = self._task.workspace.resolve()
        return not (self._task.sandbox or Path(os.path.realpath(root / path)).is_relative_to(root))

    async def _read(self, path: str) -> str:
        try:
            if self._leads_out(path):
                raise Repairable("it is a link that leaves the workspace")
            data = await self._files.read(path, first_line=1, size=_READ_SIZE)
        except Repairable as problem:
            self._trace(f"{path} is not given to the agent: {problem}")
            return ""
        return redacted(data.decode("utf-8-sig", errors="replace"), self._files.environment)

    def _cut(self, path: str, text: str, room: int) -> str:
        if len(text) <= room:
            return text.strip()
        shown = text[:room].rpartition("\n")[0]
        following = shown.count("\n") + 2 if shown else 1
        self._trace(f"{path} is too long for the prompt, so it is cut before line {following}")
        return f"{shown}\n[cut here; read the rest from first_line={following}]"

    def _trace(self, text: str) -> None:
        line = one_line(text, self._task.services.environment, 400)
        self._task.trace(StepKind.PREFLIGHT, line)


def _front_matter(text: str) -> dict[str, object]:
    """Many skills have a colon in a description without quotes, which YAML refuses."""
    if not (found := _FRONT_MATTER.match(text)):
        return {}
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        if isinstance(keys := yaml.safe_load(found[1]), dict):
            return {key: value for key, value in keys.items() if isinstance(value, str | bool)}
    return dict(re.findall(r"^(name|description):(.*)", found[1], re.MULTILINE))
