"""The parts of a reply that describe a run's changes."""

from typing import TYPE_CHECKING, Literal, NotRequired, cast

from anyio.to_thread import run_sync
from typing_extensions import TypedDict

from reactor.runtime import Runtime
from reactor.store.records import RunRecord

if TYPE_CHECKING:
    from executor.attempt.kept_changes import KeptChanges
    from executor.workspace.change import Change, FileSummary

StateName = Literal["kept", "applied", "published", "undone"]


class ChangedFileView(TypedDict):
    """One file of a change. The counts of lines are null for a binary or very large file."""

    path: str
    status: Literal["added", "changed", "deleted", "renamed"]
    added: int | None
    removed: int | None
    old_path: str | None
    protected: bool


class ChangeOutline(TypedDict):
    """A change in a few words. `step` is `work` for the agent's, or else a follow-up's position."""

    step: str
    state: StateName
    words: str


class ChangeView(ChangeOutline):
    """What one step of a run changed, and what has become of it."""

    folder: str | None
    """Null for the clone of a `repo`."""
    files: list[ChangedFileView]
    commits: list[str]
    branch: str | None
    pull_request: str | None


class RunChangeView(TypedDict):
    """The agent's change, or else the first follow-up's. All is null if this daemon keeps none."""

    changes: NotRequired[list[ChangedFileView] | None]
    change_state: NotRequired[StateName | None]
    branch: NotRequired[str | None]
    pull_request: NotRequired[str | None]


async def kept_changes(runtime: Runtime, record: RunRecord) -> "KeptChanges | None":
    """None if the run has none here. A daemon without agents then never loads the code for changes."""
    key = runtime.request_builder.key(record.number, record.created)
    if not (runtime.home.path / "changes" / key).exists():
        return None
    kept = await runtime.executor.kept_changes(key)
    return kept if kept.latest() else None


def change_outline(kept: "KeptChanges", change: "Change") -> ChangeOutline:
    return {"step": change.step, "state": change.state.value, "words": kept.in_words(change)}


def file_view(file: "FileSummary") -> ChangedFileView:
    return cast(ChangedFileView, {key: getattr(file, key) for key in ChangedFileView.__annotations__})


async def change_view(kept: "KeptChanges", change: "Change") -> ChangeView:
    return {
        **change_outline(kept, change),
        "folder": None if change.mirror else kept.destination(change, None),
        "files": await run_sync(lambda: [*map(file_view, change.summary)]),
        "commits": [line for repo in change.repos for line in repo.log],
        "branch": change.branch or change.new_branch or None,
        "pull_request": change.pull_request or None,
    }


async def run_change_view(runtime: Runtime, record: RunRecord) -> RunChangeView:
    """It reads a file, so it is for one run, and not for a list."""
    if (kept := await kept_changes(runtime, record)) is None:
        return {"changes": None, "change_state": None, "branch": None, "pull_request": None}
    view = await change_view(kept, next(iter(kept.latest().values())))
    masked: RunChangeView = runtime.services.environment.redact(
        {
            "changes": view["files"],
            "change_state": view["state"],
            "branch": view["branch"],
            "pull_request": view["pull_request"],
        }
    )
    return masked
