"""A run's stored form, and the rule that only its manager changes it."""

import ast
from dataclasses import fields

import pytest

from executor.guards.policy import Stage, StartKind
from reactor.engine.runs.run import Run
from reactor.store.records import RunRecord, Status
from tests.support.daemon import ROOT

OWNERS = {
    "reactor/engine/runs/manager.py",
    "reactor/engine/runs/guard_listener.py",
    "reactor/engine/runs/recorder.py",
}


def stored(run):
    return RunRecord.of((run.number, *run.row()))


@pytest.mark.parametrize(
    ("stage", "next_start"),
    [
        (Stage.GATHERING, StartKind.FIRST),
        (Stage.WAITING, StartKind.RETRY),
        (Stage.AWAITING_APPROVAL, StartKind.FIRST),
        (Stage.AWAITING_APPROVAL, StartKind.CONTINUE),
        (Stage.RUNNING, StartKind.CONTINUE),
        (Stage.BACKOFF, StartKind.RETRY),
        (Stage.POSTPONED, StartKind.CONTINUE),
        (Stage.HANDED_OFF, StartKind.CONTINUE),
    ],
)
def test_a_run_comes_back_from_the_store_in_the_same_state(stage, next_start):
    run = Run("rule", 5, number=3, events=[7], stage=stage, next_start=next_start, never_skip=True, due=9)
    back = Run.from_record(stored(run))
    assert (back.stage, back.next_start, back.never_skip, back.due) == (stage, next_start, True, 9)


def test_a_manual_retry_keeps_the_events_and_totals_and_drops_the_failure():
    run = Run("rule", 5, number=3, events=[6, 7], batched=True, attempts=2, revision="old", approved=True)
    run.status, run.stage, run.next_start = Status.FAILED, Stage.DONE, StartKind.RETRY
    run.failure, run.message, run.spend.tokens = "transient", "502", 40
    retry = Run.for_manual_retry(stored(run))
    assert (retry.id, retry.events, retry.batched, retry.attempts, retry.tokens) == (
        "run-3",
        [6, 7],
        True,
        2,
        40,
    )
    assert (retry.status, retry.next_start, retry.spend.tokens) == (Status.QUEUED, StartKind.FIRST, 0)
    assert not (retry.failure or retry.message or retry.revision or retry.approved)


def test_only_the_manager_assigns_to_a_run():
    names = {field.name for field in fields(Run)}
    assigners = {
        str(path.relative_to(ROOT))
        for path in (ROOT / "reactor").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in names
        and ast.unparse(node.value).split(".")[-1] == "run"
    }
    assert assigners == OWNERS
