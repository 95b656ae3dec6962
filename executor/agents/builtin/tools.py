"""The tools of the built-in agent.

The language model is shown each tool's docstring and fields, so they are part of the prompt.
"""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from executor.agents.builtin import hidden_text, media
from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.options import ToolName
from executor.excerpt import TOOL_OUTPUT, excerpt, redacted, without_terminal_codes
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.processes import TimedOut
from reactor_core.redaction import REDACTED

_MAX_MATCH_LENGTH = 300
_ATTACHED = "[{}. If it is no longer attached, read it again.]"
_REMARKS = frozenset({"description", "explanation", "reason", "thought", "comment", "replace_all", "timeout"})
_DEFAULT_ARGUMENTS: dict[str, tuple[Json, ...]] = {
    **dict.fromkeys(("overwrite", "create", "create_dirs", "create_directories", "parents"), (True, "true")),
    **dict.fromkeys(("cwd", "workdir", "working_directory"), (".", "./")),
    "encoding": ("utf-8", "utf8", "UTF-8"),
    "mode": ("w", "write", "overwrite"),
}


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The text that a tool call returns to the model, and whether the call succeeded."""

    text: str
    ok: bool = True
    attachment: media.Attachment | None = None


class AgentTool(BaseModel):
    """The base class of tools. An instance is one call, and its fields are the arguments."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    writes_files: ClassVar[bool] = True
    """It can change the workspace, so a draft of the change is stored after each call."""
    needs_approval: ClassVar[bool] = False
    """True if `agent.approve` names it in another way than by its own name."""

    @classmethod
    def can_ignore(cls, name: str, value: Json) -> bool:
        """Whether the call does what the model means without this argument, such as one that it made up.

        A write that ignored `append`, or a command that ignored `cwd`, would do harm.
        """
        if name in cls.model_fields:
            return value is None and not cls.model_fields[name].is_required()
        if cls.model_config.get("extra") != "forbid":
            return False
        harmless = name in _REMARKS or (name in _DEFAULT_ARGUMENTS and value in _DEFAULT_ARGUMENTS[name])
        is_empty = value in (None, "") or (not value and name not in _DEFAULT_ARGUMENTS)
        return not cls.writes_files or harmless or is_empty

    @classmethod
    def parameters(cls) -> dict[str, Any]:
        """A JSON Schema without titles, which would cost tokens in every request."""
        schema = cls.model_json_schema()
        for node in (schema, *schema["properties"].values()):
            del node["title"]
        del schema["description"]
        return schema

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the trace shows beside the tool's name."""

    @abstractmethod
    async def run(self, files: SandboxedFiles) -> ToolResult:
        """A `Failure` goes back to the model as text."""


class FileTool(AgentTool):
    """The base class of tools that work on one path."""

    path: str

    @property
    def subject(self) -> str:
        return self.path


class ReadFile(FileTool):
    """Read a text file, image or PDF, or list a folder."""

    writes_files = False

    first_line: int = Field(1, ge=1)

    async def run(self, files: SandboxedFiles) -> ToolResult:
        data = await files.read(self.path, first_line=self.first_line, size=8 * TOOL_OUTPUT)
        start = data if self.first_line == 1 else await files.read(self.path, first_line=1, size=16)
        if media.is_image(start):
            about, image = await media.read_image(files, self.path)
            return ToolResult(_ATTACHED.format(about), attachment=image)
        if media.is_pdf(start):
            return await self._read_pdf(files)
        if b"\0" in data:
            raise Repairable(f"{self.path} is binary, or is text in another encoding than UTF-8")
        return self._page(redacted(data.decode("utf-8-sig", errors="replace"), files.environment))

    async def _read_pdf(self, files: SandboxedFiles) -> ToolResult:
        text, pdf = await media.read_pdf(files, self.path)
        page = self._page("\n".join(redacted(text, files.environment).split("\n")[self.first_line - 1 :]))
        if pdf is None or self.first_line > 1:
            return page
        about = f"{self.path} is a PDF"
        return ToolResult(_ATTACHED.format(about), attachment=replace(pdf, otherwise=page.text))

    def _page(self, text: str) -> ToolResult:
        if len(text) <= TOOL_OUTPUT:
            return ToolResult(text or ("[empty]" if self.first_line == 1 else "[past the last line]"))
        shown, whole_lines, _ = text[:TOOL_OUTPUT].rpartition("\n")
        if not whole_lines:
            shown = f"{text[:TOOL_OUTPUT]} [the rest of this line is left out]"
        following = self.first_line + shown.count("\n") + 1
        return ToolResult(f"{shown}\n[for more, call again with first_line={following}]")


class WriteFile(FileTool):
    """Create or replace a file, and any missing folders."""

    content: str

    async def run(self, files: SandboxedFiles) -> ToolResult:
        data = self.content.encode()
        if REDACTED in self.content:
            old = b""
            with suppress(Repairable):  # A new file has no secret to put back.
                old = await files.read_whole(self.path)
            data = hidden_text.restored(data, old, files.environment)
        await files.write(self.path, data)
        return ToolResult(f"wrote {len(data):,} bytes to {self.path}")


class EditFile(FileTool):
    """Replace old_text, which must occur exactly once unless replace_all is true."""

    old_text: str = Field(min_length=1)
    new_text: str
    replace_all: bool = False

    async def run(self, files: SandboxedFiles) -> ToolResult:
        data = whole = await files.read_whole(self.path)
        if has_marker := REDACTED in self.old_text or REDACTED in self.new_text:
            data = hidden_text.shown(whole, files.environment)
        old, new = self.old_text.encode(), self.new_text.encode()
        # Models write \n whatever the file has.
        if data.count(b"\r\n") == data.count(b"\n") > 0:
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        places = data.count(old)
        if not places:
            raise Repairable(f"old_text is not in {self.path}; read the file and copy the text exactly")
        if places > 1 and not self.replace_all:
            raise Repairable(f"old_text occurs {places} times; include more of its lines, or set replace_all")
        files.check_size(self.path, len(data) + places * (len(new) - len(old)))
        data = data.replace(old, new)
        await files.write(
            self.path, hidden_text.restored(data, whole, files.environment) if has_marker else data
        )
        return ToolResult(f"replaced {places} in {self.path}")


class Search(AgentTool):
    """Find lines that match a POSIX extended regex, in files whose name matches glob."""

    writes_files = False

    pattern: str
    path: str = "."
    glob: str = "*"

    @property
    def subject(self) -> str:
        return self.pattern

    async def run(self, files: SandboxedFiles) -> ToolResult:
        found = await files.search(self.pattern, self.path, self.glob, size=16 * TOOL_OUTPUT)
        lines = redacted(found.decode(errors="replace"), files.environment).split("\n")
        # The last piece is empty, or a line that was cut before it could be redacted.
        text = "\n".join(line.removeprefix("./")[:_MAX_MATCH_LENGTH] for line in lines[:-1])
        if len(text) > TOOL_OUTPUT or lines[-1]:
            text = f"{text[:TOOL_OUTPUT]}\n[more matches are left out; narrow the search]"
        return ToolResult(text or "[no match]")


class RunCommand(AgentTool):
    """Run a POSIX sh command in the workspace. Background processes end with it. timeout is in seconds."""

    command: str
    timeout: int = Field(600, ge=1)

    @property
    def subject(self) -> str:
        return self.command

    async def run(self, files: SandboxedFiles) -> ToolResult:
        hidden_text.reject_marker(self.command)
        try:
            done = await files.run_command(self.command, self.timeout)
            output, ending, ok = done.stdout + done.stderr, f"exit code {done.exit_code}", done.exit_code == 0
        except TimedOut as timed_out:
            output, ok = timed_out.stdout, False
            ending = f"stopped after {self.timeout} s; raise timeout if it needs more"
        text = excerpt(without_terminal_codes(output.decode(errors="replace")), files.environment).rstrip()
        return ToolResult(f"{text}\n[{ending}]".lstrip("\n"), ok)


TOOLS: dict[ToolName, type[AgentTool]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "search": Search,
    "run_command": RunCommand,
}
