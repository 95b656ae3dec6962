"""Runs a rule's checks. Every one of them runs, so that the trace shows all that is wrong."""

import time
from collections.abc import Sequence

from executor.actions.base import Result
from executor.attempt.checkpoints import BASELINE, VERIFIED
from executor.attempt.state import AttemptState
from executor.checks.base import Check, Finding
from executor.errors import CRASHES, ChecksFailed, failure_of
from reactor_core.event import Json
from reactor_core.trace import StepKind


class Verification:
    def __init__(self, performance: AttemptState) -> None:
        self._performance = performance
        self._checks = performance.request.plan.work.verify
        self._before: dict[int, Json] = {}
        self._crashes: dict[int, Finding] = {}
        self.findings: list[Finding] | None = None
        """Set while they still describe the work as it stands."""

    async def prepare(self) -> None:
        """Lets each check note how things stood before the first attempt."""
        progress = self._performance.progress
        for index, check in enumerate(self._checks):
            position, digest = f"{BASELINE}.{index}", self._performance.outline.digest(check)
            if noted := progress.recall(position, digest):
                self._before[index] = noted.output
                continue
            try:
                before = await check.prepare(self._performance.context(position))
            except CRASHES as error:
                self._crashes[index] = _crashed(check, error)
                continue
            if before is not None:
                self._before[index] = before
                progress.finish(position, digest, Result(before))

    async def run(self) -> list[Finding]:
        self.findings = [await self._run(index, check) for index, check in enumerate(self._checks)]
        return self.findings

    async def require(self) -> None:
        """Raises `ChecksFailed`. Checks that have passed are not run again when a run resumes after them."""
        performance, progress = self._performance, self._performance.progress
        digest = "".join(map(performance.outline.digest, self._checks))
        if progress.recall(VERIFIED, digest):
            return
        performance.host.verifying()
        if self.findings is None and progress.unsaved:
            await progress.save()
        if failed := failures(self.findings or await self.run()):
            count = "a check" if len(failed) == 1 else f"{len(failed)} checks"
            raise ChecksFailed(f"{count} failed: {report(failed)}")
        progress.finish(VERIFIED, digest, Result())

    async def _run(self, index: int, check: Check) -> Finding:
        position, tracer = f"verify.{index}", self._performance.tracer
        began = time.monotonic()
        try:
            finding = self._crashes.get(index) or await check.run(
                self._performance.context(position), self._before.get(index)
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


def failures(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if not finding.passed]


def report(findings: Sequence[Finding]) -> str:
    return "\n".join(f"{finding.text}\n{finding.output}".strip() for finding in findings)
