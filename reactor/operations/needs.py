"""Views of what needs the owner, and the operations that dismiss it."""

from collections import Counter
from collections.abc import Iterable
from typing import NotRequired

from typing_extensions import TypedDict

from reactor.engine.needs import Need, NeedKind
from reactor.engine.problems import ProblemKind
from reactor.operations.base import Call, operation, wait_until_stored
from reactor.operations.runs import find_run
from reactor.operations.views import redacted
from reactor.runtime import Runtime
from reactor.store.records import run_id
from reactor.store.unresolved import dismiss_runs
from reactor_core.errors import Conflict

MAX_LISTED_OF_A_KIND = 100


class NeedView(TypedDict):
    """One thing that needs the owner. `id` is a run's. The widget gets no `text`, which may hold secrets."""

    kind: NeedKind | ProblemKind
    rule: str | None
    id: str | None
    count: int
    dismissible: bool
    text: NotRequired[str]
    commands: NotRequired[list[str]]


class NeedList(TypedDict):
    """How many things need the owner, and the first of them."""

    count: int
    first: list[NeedView]


class Dismissed(TypedDict):
    """How many runs and other problems were taken off the list."""

    runs: int
    problems: int


def public_need_view(need: Need) -> NeedView:
    return {
        "kind": need.kind,
        "rule": need.rule,
        "id": need.run,
        "count": need.count,
        "dismissible": need.dismissible,
    }


def need_view(runtime: Runtime, need: Need) -> NeedView:
    view: NeedView = {**public_need_view(need), "text": need.text, "commands": list(need.commands)}
    return redacted(runtime, view)


def need_list(runtime: Runtime, needs: list[Need]) -> NeedList:
    listed = first_of_each_kind(needs, MAX_LISTED_OF_A_KIND)
    return {"count": len(needs), "first": [need_view(runtime, need) for need in listed]}


def first_of_each_kind(needs: Iterable[Need], most: int) -> list[Need]:
    """So that a flood of one kind hides no other."""
    seen: Counter[str] = Counter()
    kept = []
    for need in needs:
        seen[need.kind] += 1
        if seen[need.kind] <= most:
            kept.append(need)
    return kept


@operation("POST", "/api/runs/{id}/dismiss")
async def dismiss_run(call: Call, id: str) -> Dismissed:
    """Takes a failed or blocked run off the list of what needs the owner. It can still be retried."""
    await wait_until_stored(call.runtime)
    record = await find_run(call.runtime, id)
    if not record.unresolved:
        raise Conflict(
            f"{run_id(record.number)} is {record.status}, and is not on the list of what needs you"
        )
    return {"runs": await _dismiss_runs(call.runtime, rule=record.rule, run=record.number), "problems": 0}


@operation("POST", "/api/rules/{name}/dismiss")
async def dismiss_rule(call: Call, name: str) -> Dismissed:
    """Dismisses a rule's failed and blocked runs, and its problems. The rule itself may be gone."""
    runtime = call.runtime
    dismissed = Dismissed(
        runs=await _dismiss_runs(runtime, rule=name), problems=runtime.problems.dismiss(name)
    )
    if not any(dismissed.values()):
        runtime.registry.get(name)  # Raises for a mistyped name.
    return dismissed


@operation("POST", "/api/dismiss")
async def dismiss_daemon(call: Call, everything: bool = False) -> Dismissed:
    """Dismisses the problems of the daemon itself, or with `everything` those of all rules and runs too."""
    runtime = call.runtime
    rules = {problem.rule for problem in runtime.problems} if everything else {""}
    runs = await _dismiss_runs(runtime) if everything else 0
    return {"runs": runs, "problems": sum(map(runtime.problems.dismiss, rules))}


async def _dismiss_runs(runtime: Runtime, *, rule: str | None = None, run: int | None = None) -> int:
    await wait_until_stored(runtime)
    count = await dismiss_runs(runtime.journal.connection, rule=rule, run=run)
    if count:
        runtime.updates.needs_changed(rule or "")
    return count
