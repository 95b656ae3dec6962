"""The agent's tools. Each is a model of its arguments, which is also what the language model is shown."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from executor.agents.builtin.workbench import Workbench
from executor.agents.options import ToolName
from executor.excerpt import TOOL_OUTPUT, excerpt, redacted
from reactor_core.errors import Repairable
from reactor_core.processes import TimedOut

_MATCH_WIDTH = 300


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    ok: bool = True


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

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
    async def run(self, bench: Workbench) -> ToolResult:
        """A `Failure` goes back to the model as text."""


class FileTool(Tool):
    path: str

    @property
    def subject(self) -> str:
        return self.path


class ReadFile(FileTool):
    """Read a text file, or list a folder."""

    first_line: int = Field(1, ge=1)

    async def run(self, bench: Workbench) -> ToolResult:
        data = await bench.read(self.path, first_line=self.first_line, size=8 * TOOL_OUTPUT)
        if b"\0" in data:
            raise Repairable(f"{self.path} is binary, or is text in another encoding than UTF-8")
        text = redacted(data.decode("utf-8-sig", errors="replace"), bench.environment)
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

    async def run(self, bench: Workbench) -> ToolResult:
        data = self.content.encode()
        await bench.write(self.path, data)
        return ToolResult(f"wrote {len(data):,} bytes to {self.path}")


class EditFile(FileTool):
    """Replace old_text, which must occur exactly once unless replace_all is true."""

    old_text: str = Field(min_length=1)
    new_text: str
    replace_all: bool = False

    async def run(self, bench: Workbench) -> ToolResult:
        data = await bench.read_whole(self.path)
        old, new = self.old_text.encode(), self.new_text.encode()
        # Models write \n whatever the file has.
        if data.count(b"\r\n") == data.count(b"\n") > 0:
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        places = data.count(old)
        if not places:
            raise Repairable(f"old_text is not in {self.path}; read the file and copy the text exactly")
        if places > 1 and not self.replace_all:
            raise Repairable(f"old_text occurs {places} times; include more of its lines, or set replace_all")
        bench.check_size(self.path, len(data) + places * (len(new) - len(old)))
        await bench.write(self.path, data.replace(old, new))
        return ToolResult(f"replaced {places} in {self.path}")


class Search(Tool):
    """Find lines that match a POSIX extended regex, in files whose name matches glob."""

    pattern: str
    path: str = "."
    glob: str = "*"

    @property
    def subject(self) -> str:
        return self.pattern

    async def run(self, bench: Workbench) -> ToolResult:
        found = await bench.search(self.pattern, self.path, self.glob, size=16 * TOOL_OUTPUT)
        lines = redacted(found.decode(errors="replace"), bench.environment).split("\n")
        # The last piece is empty, or a line that was cut before it could be redacted.
        text = "\n".join(line.removeprefix("./")[:_MATCH_WIDTH] for line in lines[:-1])
        if len(text) > TOOL_OUTPUT or lines[-1]:
            text = f"{text[:TOOL_OUTPUT]}\n[more matches are left out; narrow the search]"
        return ToolResult(text or "[no match]")


class RunCommand(Tool):
    """Run a POSIX sh command in the workspace. Background processes end with it. timeout is in seconds."""

    command: str
    timeout: int = Field(600, ge=1)

    @property
    def subject(self) -> str:
        return self.command

    async def run(self, bench: Workbench) -> ToolResult:
        try:
            done = await bench.command(self.command, self.timeout)
            output, ending, ok = done.stdout + done.stderr, f"exit code {done.exit_code}", done.exit_code == 0
        except TimedOut as late:
            output, ok = late.stdout, False
            ending = f"stopped after {self.timeout} s; raise timeout if it needs more"
        text = excerpt(output.decode(errors="replace"), bench.environment).rstrip()
        return ToolResult(f"{text}\n[{ending}]".lstrip("\n"), ok)


TOOLS: dict[ToolName, type[Tool]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "search": Search,
    "run_command": RunCommand,
}
