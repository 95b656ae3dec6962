"""A file must hold a text, or match a regular expression."""

import os
import stat
from pathlib import Path
from typing import Literal, Self

import anyio.to_thread
from pydantic import Field, model_validator

from conditions.regex import compile_regex
from executor.checks.base import Finding
from executor.checks.file import FileCheck
from executor.context import Context
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.event import Json
from reactor_core.fields import Text
from reactor_core.parsing.text import Decoded, decode_text
from reactor_core.templates import Template


class FileContainsCheck(FileCheck):
    """The `file-contains` check."""

    kind: Literal["file-contains"] = "file-contains"
    text: Template | None = Field(None, min_length=1)
    matches: Text | None = Field(None, min_length=1, description="a regular expression, in place of text")

    @model_validator(mode="after")
    def _has_text_or_regex(self) -> Self:
        if (self.text is None) == (self.matches is None):
            raise InvalidInput('give "text" to look for, or a regular expression as "matches"')
        if self.matches is not None:
            compile_regex(self.matches)
        return self

    async def run(self, context: Context, before: Json) -> Finding:
        return await anyio.to_thread.run_sync(self._search, context, abandon_on_cancel=True)

    def _search(self, context: Context) -> Finding:
        """The file's content stays out of the trace."""
        name, path = self.locate(context)
        try:
            content, _, is_broken = _read(path, context.services.limits.body_size)
        except FileNotFoundError:
            return Finding(False, f"{name} does not exist")
        except OSError as error:
            return Finding(False, f"{name} cannot be read: {error.strerror}")
        content = content.replace("\r\n", "\n")
        note = "; it is not UTF-8 text, so some of its letters cannot be read" if is_broken else ""
        if self.text is None:
            found = compile_regex(f"(?m){self.matches}").occurs_in(content)
            return Finding(found, f"{name} {'matches' if found else 'does not match'} {self.matches}{note}")
        if not (text := context.render(self.text).replace("\r\n", "\n")):
            raise Repairable("the text came out empty, and any file contains that")
        found = text in content
        return Finding(found, f'{name} {"contains" if found else "does not contain"} "{text}"{note}')

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": self._requirement(context.render(self.path), self.text and context.render(self.text))}

    def requirement(self, path: str) -> str:
        return self._requirement(path, self.text)

    def _requirement(self, path: str, text: str | None) -> str:
        return f"{path} matches {self.matches}" if text is None else f'{path} contains "{text}"'


def _read(path: Path, limit: int) -> Decoded:
    def opener(name: str, flags: int) -> int:
        # Opening a FIFO must not wait for a writer, and the path was judged with its symlinks resolved.
        return os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)

    with open(path, "rb", opener=opener) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise Repairable("it is not a regular file")
        data = file.read(limit + 1)
    if len(data) > limit:
        raise Repairable("it is larger than limits.body_size; use a command check with grep")
    return decode_text(data)
