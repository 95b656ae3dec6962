"""Runs a rule's checks. Every one of them runs, so that the trace shows all that is wrong."""

import time
from collections.abc import Sequence

from executor.attempt.checkpoints import BASELINE, VERIFIED
from executor.attempt.state import AttemptState
from executor.attempt.steps import StepContext
from executor.checks.base import Check, Finding
from executor.errors import CRASHES, ChecksFailed, failure_of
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

    async def prepare(self) -> None:
        """Lets each check note how things stood before the first attempt."""
        progress = self._state.progress
        for index, check in enumerate(self._checks):
            position, digest = f"{BASELINE}.{index}", self._state.compiled.digest(check)
            if noted := progress.result_at(position, digest):
                self._before[index] = noted.output
                continue
            try:
                before = await check.prepare(StepContext(self._state, position))
            except CRASHES as error:
                self._crashes[index] = _crashed(check, error)
                continue
            if before is not None:
                self._before[index] = before
                progress.finish(position, digest, Result(before))

    async def failures(self) -> list[Finding]:
        """Runs every check, and returns the findings of those that fail."""
        findings = [await self._run(index, check) for index, check in enumerate(self._checks)]
        self._passed = all(finding.passed for finding in findings)
        return [finding for finding in findings if not finding.passed]

    async def require(self) -> None:
        """Raises `ChecksFailed`. Checks that have passed are not run again when a run resumes after them."""
        state, progress = self._state, self._state.progress
        digest = "".join(map(state.compiled.digest, self._checks))
        if progress.result_at(VERIFIED, digest):
            return
        state.host.verifying()
        if not self._passed and progress.unsaved:
            await progress.save()
        if not self._passed and (failed := await self.failures()):
            count = "a check" if len(failed) == 1 else f"{len(failed)} checks"
            raise ChecksFailed(f"{count} failed: {_report(failed)}")
        progress.finish(VERIFIED, digest, Result())

    async def _run(self, index: int, check: Check) -> Finding:
        position, tracer = f"verify.{index}", self._state.tracer
        began = time.monotonic()
        try:
            finding = self._crashes.get(index) or await check.run(
                StepContext(self._state, position), self._before.get(index)
            )
            if not isinstance(finding, Finding):
                raise TypeError(f"run must return a Finding, not {finding!r}")
        except CRASHES as error:
            finding = _crashed(check, error)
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


def _report(findings: Sequence[Finding]) -> str:
    return "\n".join(f"{finding.text}\n{finding.output}".strip() for finding in findings)
