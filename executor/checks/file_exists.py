"""A file or folder must be there."""

from typing import Literal

import anyio.to_thread

from executor.checks.base import Finding
from executor.checks.file import FileCheck
from executor.context import Context
from reactor_core.event import Json


class FileExistsCheck(FileCheck):
    """The `file-exists` check."""

    kind: Literal["file-exists"] = "file-exists"

    async def run(self, context: Context, before: Json) -> Finding:
        return await anyio.to_thread.run_sync(self._stat, context, abandon_on_cancel=True)

    def _stat(self, context: Context) -> Finding:
        name, path = self.locate(context)
        return Finding(True, f"{name} exists") if path.exists() else Finding(False, f"{name} does not exist")

    def requirement(self, path: str) -> str:
        return f"{path} exists"
