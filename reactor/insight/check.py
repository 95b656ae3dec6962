"""`reactor check`: finds the mistakes in rule files and runs their tests, without a daemon."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from executor.spec.compiled_plan import required_names
from executor.spec.work import workflow_names
from reactor.engine.live_rule import LiveRule
from reactor.insight.offline import Offline
from reactor.insight.trial import Trial, run_trial
from reactor.rules.definition import Definition
from reactor.rules.from_files import ServedFiles
from reactor.rules.loading.result import Mistake
from reactor.rules.schema import cost_budget_problem
from reactor.rules.test_cases import Case
from reactor.words import counted
from reactor_core.errors import did_you_mean
from reactor_core.parsing.documents import DocumentPath
from reactor_core.templates.values import unset_var

_MAX_NAMES_SEARCHED = 2000


@dataclass(slots=True)
class CheckResult:
    """What was found in the files. `passed` and `failed` count the rules' tests."""

    rules: int
    workflows: int
    errors: list[Mistake]
    warnings: list[Mistake] = field(default_factory=list)
    passed: int = 0
    failed: int = 0


def check(offline: Offline, paths: Sequence[Path]) -> CheckResult:
    served = offline.read(paths)
    checked = CheckResult(len(served.rules), len(served.workflows), list(served.mistakes))
    if not (served.rules or served.workflows or served.mistakes):
        checked.errors.append(Mistake(", ".join(map(str, paths)), None, (), "there is no rule here"))
    checked.warnings += unknown_names(served)
    for definition in served.rules.values():
        rule = definition.rule
        if problem := cost_budget_problem(rule, offline.settings.models):
            checked.errors.append(_mistake_at(definition, ("guards", "budget", "cost_per_day"), problem))
        # Only a warning: the daemon may have another home than this command.
        for name in sorted(set(required_names(definition.document, "vars")) - offline.settings.vars.keys()):
            checked.warnings.append(_mistake_at(definition, (), unset_var(name, offline.settings.vars)))
        if rule.tests:
            _run_tests(offline, offline.prepare(definition, served.workflows), checked)
    return checked


def unknown_names(served: ServedFiles) -> Iterator[Mistake]:
    """Only warnings: the name may be in another file, or defined in the daemon."""
    broken = {mistake.rule for mistake in served.mistakes}

    def unknown(noun: str, names: Iterable[str], known: dict[str, object]) -> Iterator[str]:
        for name in sorted(name for name in names if name not in known and name not in broken):
            near = did_you_mean(name, known) if len(known) <= _MAX_NAMES_SEARCHED else ""
            yield f'the {noun} "{name}" is not in these files{near or "; it must be defined elsewhere"}'

    rules, workflows = dict[str, object](served.rules), dict[str, object](served.workflows)
    for definition in served.rules.values():
        rule = definition.rule
        for message in unknown("workflow", rule.workflow_names(), workflows):
            yield _mistake_at(definition, (), message)
        for message in unknown("rule", rule.source.followed_rules(), rules):
            yield _mistake_at(definition, ("source", "rule"), message)
        for glob in rule.source.followed_globs():
            if not any(fnmatchcase(name, glob) for name in rules if name != rule.name):
                yield _mistake_at(
                    definition, ("source", "rule"), f'"{glob}" matches no other rule in these files'
                )
    for name, flow in served.workflows.items():
        for message in unknown("workflow", workflow_names(flow.workflow.actions), workflows):
            yield Mistake(str(flow.provenance.file), None, ("workflows", name), message, name)


def _run_tests(offline: Offline, live: LiveRule, checked: CheckResult) -> None:
    for index, case in enumerate(live.definition.rule.tests):
        trial, place = run_trial(offline, live, case.events, case.wait), ("tests", index)
        title = f'test "{case.name}" of {live.name}' if case.name else f"test {index + 1} of {live.name}"
        if failure := _failure(case, trial):
            checked.failed += 1
            checked.errors.append(_mistake_at(live.definition, place, f"{title} failed: {failure}"))
            continue
        checked.passed += 1
        # A step that reads `steps` or `run` may only be missing what a real run knows.
        for step in trial.work:
            if trial.runs and "error" in step and "written" not in step:
                message = f"in {title}, {step['position']} would fail: {step['error']}"
                checked.warnings.append(_mistake_at(live.definition, place, message))


def _failure(case: Case, trial: Trial) -> str | None:
    reasons = []
    if case.expect.runs not in (None, trial.runs):
        reasons.append(f"expected {counted(case.expect.runs or 0, 'run')}, got {trial.runs}")
    if case.expect.blocked not in (None, trial.blocked):
        reasons.append(f"expected {case.expect.blocked} blocked, got {trial.blocked}")
    if not reasons:
        return None
    reasons += [f"{count} blocked as {reason}" for reason, count in trial.blocked_by.items()]
    if trial.waiting:
        reasons.append(f'{trial.waiting} still waiting (a longer "wait" lets that start)')
    if trial.answer:
        seen = [each["text"] for each in trial.conditions if each["text"] not in trial.answer]
        reasons.append(" ".join([f"on the last event: {trial.answer}", "; ".join(seen[:3])]).strip())
    return "; ".join(reasons)


def _mistake_at(definition: Definition, path: DocumentPath, message: str) -> Mistake:
    return Mistake(str(definition.provenance.file), definition.line, path, message, definition.rule.name)
