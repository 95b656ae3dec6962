"""The `run` source: another rule's run has ended. The daemon emits for it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainSerializer

from reactor_core.errors import InvalidInput
from reactor_core.fields import PlainText, one_or_all, one_or_many, some_of
from sources.base import Source, SourceAccess

_ENDINGS = ("succeeded", "failed", "blocked", "cancelled")


def _checked(rules: tuple[str, ...]) -> tuple[str, ...]:
    if not (rules and all(rules)):
        raise InvalidInput('name a rule, a list of rules, or a glob such as "backup-*"')
    return tuple(dict.fromkeys(rules))


def _is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[")


class RunFinished(Source):
    """Fires when a run of another rule ends."""

    kind: Literal["run"] = "run"
    rule: Annotated[
        tuple[PlainText, ...],
        AfterValidator(_checked),
        one_or_many(str),
        PlainSerializer(one_or_all),
        Field(description="A name, a glob such as backup-*, or a list of these"),
    ]
    status: Annotated[tuple[str, ...], some_of("status", _ENDINGS)] = ("succeeded",)

    managed = False
    is_passive = True
    uses_folder = False

    def describe(self) -> str:
        rules = " or ".join(f'"{each}"' for each in self.rule)
        return f"a run of {rules} ends as {' or '.join(self.status)}"

    def identity(self, rule: str, base: Path, workspace: Path | None) -> bytes:
        # What a glob matches depends on whose rule it is, so no two rules share its events.
        own = f"\0{rule}".encode() if self.followed_globs() else b""
        return super().identity(rule, base, workspace) + own

    def followed_rules(self) -> tuple[str, ...]:
        return tuple(each for each in self.rule if not _is_glob(each))

    def followed_globs(self) -> tuple[str, ...]:
        return tuple(filter(_is_glob, self.rule))

    def listen_address(self, rule: str) -> str:
        return ",".join(self.rule)

    def follows_status(self, status: str) -> bool:
        return status in self.status

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess()
