"""The images and PDFs that the model can see now. The stored conversation has only a line for each."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic_ai.messages import BinaryContent, ModelMessage, ModelRequest, ModelRequestPart, ToolReturnPart

from executor.agents.builtin.media import Attachment

_MAX_KEPT = 4
"""Each one is sent, and paid for, with every later request."""


class Attachments:
    """The latest files, by the id and the time of each one's result. Some servers use an id many times."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, datetime], Attachment] = {}

    def add(self, result: ToolReturnPart, file: Attachment) -> None:
        self._files[result.tool_call_id, result.timestamp] = file
        if len(self._files) > _MAX_KEPT:
            del self._files[next(iter(self._files))]

    def of(self, part: object) -> Attachment | None:
        return (
            self._files.get((part.tool_call_id, part.timestamp)) if isinstance(part, ToolReturnPart) else None
        )

    def within(self, messages: Iterable[ModelMessage]) -> list[Attachment]:
        if not self._files:
            return []
        return [file for message in messages for part in message.parts if (file := self.of(part))]

    def clear(self) -> None:
        self._files.clear()

    def attached(self, messages: Iterable[ModelMessage]) -> list[ModelMessage]:
        return [
            replace(each, parts=[self._with_file(part) for part in each.parts])
            if isinstance(each, ModelRequest) and self.within([each])
            else each
            for each in messages
        ]

    def _with_file(self, part: ModelRequestPart) -> ModelRequestPart:
        if not isinstance(part, ToolReturnPart) or (file := self.of(part)) is None:
            return part
        content: Any = [part.content, BinaryContent(file.data, media_type=file.media_type)]
        return replace(part, content=content)
