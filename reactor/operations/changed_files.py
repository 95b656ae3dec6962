"""A change file by file, in pages, so that one of any size can be read."""

from typing import TYPE_CHECKING, Annotated

from anyio.to_thread import run_sync
from pydantic import Field

from reactor.operations.base import Call, operation
from reactor.operations.change_views import ChangedFileView, ChangeOutline, change_outline, file_view
from reactor.operations.changes import change_to_show, other_changes
from reactor.operations.patch_text import readable_text
from reactor.operations.runs import find_run
from reactor.operations.views import redacted

if TYPE_CHECKING:
    from executor.workspace.change import FileSummary

_MAX_FOLDED_LINES = 300
_MAX_FOLDED_SIZE = 30_000


class FileDiffView(ChangedFileView):
    """One changed file. `patch` is null if it is large and was folded."""

    patch: str | None


class ChangedFiles(ChangeOutline):
    """Some of the `count` files of a change. Protected files come first."""

    count: int
    files: list[FileDiffView]
    commits: list[str]
    files_without_original: list[str]
    other_changes: list[ChangeOutline]


@operation("GET", "/api/runs/{id}/files")
async def run_files(
    call: Call,
    id: str,
    *,
    step: str | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1, le=200)] = 20,
    fold: bool = True,
) -> ChangedFiles:
    """The files of a change, each with its own patch for reading. With `fold`, large patches are left out."""
    runtime = call.runtime
    kept, change = await change_to_show(runtime, await find_run(runtime, id), step)
    files = sorted(change.summary, key=lambda file: not file.protected)[offset : offset + limit]
    wanted = [file for file in files if not (fold and _is_long(file))]
    patches = await kept.file_patches(change, wanted)

    def diff_view(file: "FileSummary") -> FileDiffView:
        patch = patches.get(file.path)
        if patch is None or (fold and len(patch) > _MAX_FOLDED_SIZE):
            return {**file_view(file), "patch": None}
        return {**file_view(file), "patch": readable_text(patch, runtime.services.environment)}

    view: ChangedFiles = {
        **change_outline(kept, change),
        "count": len(change.summary),
        "files": await run_sync(lambda: [*map(diff_view, files)]),
        "commits": [line for repo in change.repos for line in repo.log],
        "files_without_original": kept.files_without_original(change),
        "other_changes": other_changes(kept, change),
    }
    return redacted(runtime, view)


def _is_long(file: "FileSummary") -> bool:
    return (file.added or 0) + (file.removed or 0) > _MAX_FOLDED_LINES
