"""Runs a rule's checks. Every one of them runs, so that the trace shows all that is wrong."""

import time
from collections.abc import Sequence
from dataclasses import replace

from executor.attempt.checkpoints import BASELINE, VERIFIED, VERIFIED_OUTSIDE
from executor.attempt.state import AttemptState
from executor.attempt.steps import StepContext
from executor.checks.base import Check, Finding
from executor.errors import CRASHES, ChecksFailed, failure_of, without_stray_cancellation
from executor.outcome import Result
from reactor_core.event import Json
from reactor_core.trace import StepKind


class Verification:
    """The checks of one attempt."""

    def __init__(self, state: AttemptState) -> None:
        self._state = state
        self._checks = state.request.plan.work.verify
        self._before: dict[int, Json] = {}
        self._crashes: dict[int, Finding] = {}
        self._passed = False
        """The checks have passed on the work as it stands."""
        self.passed_texts: list[str] = []

    async def prepare(self) -> None:
        """Lets each check note how things stood before the first attempt."""
        progress = self._state.progress
        for index, check in enumerate(self._checks):
            position, digest = f"{BASELINE}.{index}", self._state.compiled.digest(check)
            if noted := progress.result_at(position, digest):
                self._before[index] = noted.output
                continue
            try:
                before = await without_stray_cancellation(check.prepare(StepContext(self._state, position)))
            except CRASHES as error:
                self._crashes[index] = _crashed(check, error)
                continue
            if before is not None:
                self._before[index] = before
                progress.finish(position, digest, Result(before))

    async def failures(self) -> list[Finding]:
        """Runs the checks of the work itself, and returns the findings of those that fail."""
        workspace, checks = self._state.workspace, self._selected(outside=False)
        protected = await workspace.begin_checks() if checks else []
        findings = []
        if protected:
            # These go first, so that nothing which the agent's own tests leave behind can help them.
            async with workspace.protected_files_restored():
                findings += [
                    await self._run(i, check, protected) for i, check in checks if check.runs_commands
                ]
        findings += [await self._run(index, check) for index, check in checks]
        failed = [finding for finding in findings if not finding.passed]
        self._passed, self.passed_texts = not failed, [finding.text for finding in findings]
        return failed

    async def require(self, *, again: bool = False) -> None:
        """Raises `ChecksFailed`. When a run resumes, checks that have passed run only if told `again`."""
        progress = self._state.progress
        if progress.result_at(VERIFIED, self._digest) and not again:
            return
        self._state.host.verifying()
        if again or not self._passed:
            if progress.unsaved:
                await progress.save()
            if failed := await self.failures():
                raise ChecksFailed(_report(failed))
        progress.finish(VERIFIED, self._digest, Result())

    async def require_outside(self) -> None:
        """The checks that had to wait until the work was delivered. If one fails, the work is taken back."""
        progress, checks = self._state.progress, self._selected(outside=True)
        if not checks or progress.result_at(VERIFIED_OUTSIDE, self._digest):
            return
        findings = [await self._run(index, check) for index, check in checks]
        if failed := [finding for finding in findings if not finding.passed]:
            fate = await self._state.workspace.take_work_back()
            raise ChecksFailed(f"{_report(failed)}\n{fate}".strip())
        progress.finish(VERIFIED_OUTSIDE, self._digest, Result())

    @property
    def _digest(self) -> str:
        return "".join(map(self._state.compiled.digest, self._checks))

    def _selected(self, *, outside: bool) -> list[tuple[int, Check]]:
        held_back = self._state.workspace.holds_work_back
        return [
            (i, check)
            for i, check in enumerate(self._checks)
            if (held_back and check.looks_outside) == outside
        ]

    async def _run(self, index: int, check: Check, protected: Sequence[str] = ()) -> Finding:
        position, tracer = f"verify.{index}", self._state.tracer
        began = time.monotonic()
        try:
            finding = self._crashes.get(index) or await without_stray_cancellation(
                check.run(StepContext(self._state, position), self._before.get(index))
            )
            if not isinstance(finding, Finding):
                raise TypeError(f"run must return a Finding, not {finding!r}")
        except CRASHES as error:
            finding = _crashed(check, error)
        if protected:
            finding = _without_protected_changes(finding, protected)
        details = finding.details | ({"output": finding.output} if finding.output else {})
        data = {
            "position": position,
            "elapsed": round(time.monotonic() - began, 4),
            **tracer.details(details),
        }
        tracer.step(StepKind.CHECK, f"{check.kind}: {finding.text}", finding.passed, data)
        return Finding(finding.passed, tracer.message(finding.text), tracer.message(finding.output))


def _crashed(check: Check, error: BaseException) -> Finding:
    return Finding(False, f"could not tell whether {check.describe()}: {failure_of(error).message}")


def _without_protected_changes(finding: Finding, protected: Sequence[str]) -> Finding:
    shown = ", ".join(protected[:5]) + f" and {len(protected) - 5:,} more" * (len(protected) > 5)
    text = f"{finding.text}, with the agent's changes to protected files taken back ({shown})"
    if not finding.passed:
        text += "; if the agent may change them, say so in `protect`"
    return replace(finding, text=text, details=finding.details | {"protected": list(protected)})


def _report(failed: Sequence[Finding]) -> str:
    count = "a check" if len(failed) == 1 else f"{len(failed)} checks"
    return f"{count} failed: " + "\n".join(f"{finding.text}\n{finding.output}".strip() for finding in failed)
