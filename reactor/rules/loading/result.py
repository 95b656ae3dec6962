"""What loading a rule file gives."""

from dataclasses import dataclass, field

from reactor.rules.schema import Rule, Workflow
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.documents import DocumentPath

_MAX_MISTAKES_IN_MESSAGE = 20


@dataclass(frozen=True, slots=True)
class Mistake:
    """One thing that is wrong in a rule file, with its place. The message says how to fix it."""

    file: str
    line: int | None
    path: DocumentPath
    """The keys that lead to it, from the top of its rule or workflow."""
    message: str
    rule: str | None = None

    def __str__(self) -> str:
        if self.line is not None:
            return f"{self.file}:{self.line}: {self.message}"
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return ": ".join(filter(None, (self.file, path.removeprefix("."), self.message)))

    def as_json(self) -> dict[str, Json]:
        where = {"file": self.file, "line": self.line, "path": list(self.path), "rule": self.rule}
        return {**where, "message": self.message, "text": str(self)}


class InvalidRules(InvalidInput):
    """Rules were refused because of these mistakes."""

    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("\n".join(map(str, mistakes[:_MAX_MISTAKES_IN_MESSAGE])))
        self.mistakes = mistakes


@dataclass(frozen=True, slots=True)
class LoadedRule:
    """A valid rule, with the data that it was built from and its first line."""

    rule: Rule
    document: dict[str, Json]
    """As written. Parts of it may be shared with other documents: never change it."""
    line: int | None


@dataclass(frozen=True, slots=True)
class LoadedWorkflow:
    """A valid workflow, with the data that it was built from and its first line."""

    workflow: Workflow
    document: Json
    line: int | None


@dataclass(frozen=True, slots=True, eq=False)
class ServedFile:
    """What a served file gives, with the last good versions of its broken parts."""

    signature: object
    """Changes when the file does."""
    rules: dict[str, LoadedRule]
    workflows: dict[str, LoadedWorkflow]
    mistakes: list[Mistake]


@dataclass(slots=True)
class Loaded:
    """The valid rules and workflows of one file, and its mistakes."""

    rules: list[LoadedRule] = field(default_factory=list)
    workflows: dict[str, LoadedWorkflow] = field(default_factory=dict)
    problems: list[Mistake] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    """The names of the rules and workflows that have mistakes."""
    unreadable: bool = False
    """The file as a whole did not parse."""
    try_again: bool = False
    """The file could not be read, for a cause that is not the file's, such as a lack of descriptors."""
    nameless: bool = False
    """A broken part has no valid name, so a rule that seems to be gone may be that part."""
    skipped: bool = False
    """The file was found in a folder, and it holds other data than rules."""
