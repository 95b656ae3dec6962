"""Keeps each folder closed to new rule files for as long as a rule lets an agent write it directly."""

import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import structlog

from executor.guards.policy import Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.permissions.direct_writes import folder_written_by_source, folders_written_by_runs
from reactor.permissions.writable_folders import AgentWritableFolders
from reactor.rules.definition import ConfirmationState
from reactor_core.sandbox.layout import resolve_path

log = structlog.get_logger()
_SOURCE_STOP_TIME = 5.0  # A source's command is ended in the background, and gets time to clean up.


class ClosedFolders:
    """Closes folders as rules come, and opens them once those rules and their runs are gone.

    A paused or disabled rule still counts, since it can be run at any moment.
    """

    def __init__(self, folders: AgentWritableFolders, runs: RunManager) -> None:
        self._folders = folders
        self._runs = runs
        self._written: dict[str, set[str]] = {}
        """What each rule writes as it is now."""
        self._writing_sources: set[str] = set()
        self._leaving = dict.fromkeys(folders.by_rule, 0.0)
        """The rules that may keep more closed than that, each with the time until which it must."""
        self._reopening_due = True
        self._missing: set[Path] = set()
        """The owner's rule files in closed folders that are gone, and are still served if they return."""
        self.observers: list[Callable[[str], None]] = []
        """Each is told of every folder that opens."""
        runs.observers.append(self._run_changed)

    def note_served(self, files: Collection[Path]) -> None:
        """Call it with each new reading of the served paths, before its rules can start anything."""
        self._missing = {file for file in self._folders.excluded.kept if file not in files}
        now = time.monotonic()
        for name in list(self._folders.by_rule) if self._missing else ():
            source_runs = name in self._writing_sources or now < self._leaving.get(name, 0.0)
            if source_runs or self._runs.queues[name].running:
                self._forget_missing_in_reach(name)

    def rule_changed(self, name: str, live: LiveRule | None, rule_files: Iterable[Path]) -> None:
        """Call it before the rule can start anything."""
        stopped = time.monotonic() + _SOURCE_STOP_TIME if name in self._writing_sources else 0.0
        self._writing_sources.discard(name)
        self._written.pop(name, None)
        if live and live.definition.provenance.standing is ConfirmationState.ACCEPTED:
            folders = folders_written_by_runs(live.plan, starts_agent=live.policy.starts_agent)
            if folder := folder_written_by_source(live.definition):
                folders.add(folder)
                self._writing_sources.add(name)
            if folders:
                self._written[name] = self._folders.close(name, folders, rule_files)
            if name in self._writing_sources:
                self._forget_missing_in_reach(name)
        if len(self._folders.by_rule.get(name, ())) > len(self._written.get(name, ())):
            self._leaving[name] = max(stopped, self._leaving.get(name, 0.0))

    def rename(self, old: str, new: str) -> None:
        """The runs of earlier versions go with the rule, and so must the folders that they write."""
        if folders := self._folders.by_rule.get(old):
            self._folders.close(new, map(Path, folders), ())

    def reopen(self) -> None:
        """Opens the folders that nothing can write any more."""
        if self._runs.suspended:  # At the start, the rules and the unfinished runs are not back yet.
            return
        now = time.monotonic()
        for name, until in list(self._leaving.items()):
            if now >= until and not self._has_runs_of_earlier_version(name):
                del self._leaving[name]
                self._folders.release(name, self._written.get(name, ()))
                self._reopening_due = True
        if self._reopening_due:
            try:
                reopened = self._folders.reopen_unwritten()
            except OSError as error:
                log.warning("rules.folders_stay_closed", error=str(error))
                return
            self._reopening_due = False
            for folder in reopened:
                for observer in self.observers:
                    observer(folder)

    def _has_runs_of_earlier_version(self, name: str) -> bool:
        """A run keeps the version that it began with, also while it waits for a retry or an approval."""
        live = self._runs.rules.get(name)
        return any(
            run.revision and not (live and run.plan is live.plan) for run in self._runs.queues[name].entries
        )

    def _forget_missing_in_reach(self, name: str) -> None:
        """Nothing protects a file that is gone, so the rule's agent could put its own in that place."""
        folders, reached = self._folders.by_rule.get(name, ()), set()
        for file in self._missing if folders else ():
            resolved = resolve_path(file)
            if any(
                each.is_relative_to(folder) for each in (*resolved.links, resolved.real) for folder in folders
            ):
                reached.add(file)
        self._missing -= reached
        self._folders.forget_files(reached)

    def _run_changed(self, run: Run, _is_new: bool) -> None:
        if self._missing and run.stage is Stage.RUNNING:  # Its attempt begins only after this commit.
            self._forget_missing_in_reach(run.rule)
        if run.finished is not None and run.rule in self._leaving:
            self.reopen()
