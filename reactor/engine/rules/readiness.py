"""Finds the rules that cannot run, before an event shows it."""

import time
from collections.abc import Iterable, Iterator

import anyio

from executor.attempt.executor import Executor
from executor.guards.config import DailyBudget
from executor.guards.ledger import DAEMON_BUDGET, unknown_price
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleRegistry, RuleState
from reactor_core.errors import Failure
from reactor_core.event import Json
from reactor_core.services import Services
from reactor_core.templates import render_text, uses, variables
from reactor_core.templates.values import AUTHOR_VARIABLES
from sources.templating import source_scope

_MAX_PARALLEL_PREFLIGHTS = 16
_RECHECK_SHARE = 0.02  # Of the time, for new looks at the rules that could not run.


async def preflight_rules(
    rules: Iterable[LiveRule], executor: Executor, services: Services, budget: DailyBudget, *, network: bool
) -> dict[str, list[str]]:
    """What stands in the way of each rule, under the daemon's `budget`.

    Without `network`, no connection is tried.
    """
    found: dict[str, list[str]] = {}
    waiting = iter(rules)

    async def examine() -> None:
        for live in waiting:
            rule = live.definition.rule
            # A worker's machine is not this one.
            of_work = [] if rule.worker else await executor.preflight(live.plan, network=network)
            if (
                budget.cost_per_day is not None
                and not (rule.worker or of_work)
                and executor.lacks_price(live.plan)
            ):
                of_work = [unknown_price(f"{DAEMON_BUDGET}.cost_per_day")]
            of_source = _unset_variables(rule.source.model_dump(mode="json"), services)
            found[live.name] = list(dict.fromkeys([*of_source, *of_work]))
            await anyio.lowlevel.checkpoint()

    async with anyio.create_task_group() as tasks:
        for _ in range(_MAX_PARALLEL_PREFLIGHTS):
            tasks.start_soon(examine)
    return found


class Readiness:
    """The active rules whose preflight fails. A rule that passed is not examined again until it is marked."""

    def __init__(
        self, registry: RuleRegistry, executor: Executor, services: Services, budget: DailyBudget
    ) -> None:
        self.obstacles: dict[str, list[str]] = {}
        self._registry, self._executor, self._services = registry, executor, services
        self._budget = budget
        self._marked: set[str] = set()
        self._next_recheck = 0.0
        self._lock = anyio.Lock()
        self._followed: dict[str, set[str]] = {}
        """For each rule with a `run` source, the rules that it follows."""
        self._followers: dict[str, set[str]] = {}
        """The same, by the name that is followed."""
        registry.observers.append(self.mark)

    def mark(self, name: str) -> None:
        """Has the next `refresh` examine this rule."""
        self._marked.add(name)

    async def refresh(self) -> None:
        """Examines the marked rules, and from time to time those that could not run."""
        async with self._lock:
            if self.obstacles and (began := time.monotonic()) >= self._next_recheck:
                await self.examine(set(self.obstacles))
                self._postpone_recheck(began)
            if self._marked:
                await self.examine(self._marked.copy())

    async def examine(self, names: set[str]) -> None:
        registry = self._registry
        # The rules that follow these may have lost them, or got them back.
        names = names.union(*(self._followers.get(name, ()) for name in names))
        rules = (live for name in names if (live := registry.rules.get(name)))
        await self._examine(names, (live for live in rules if self._is_active(live)), network=False)

    async def examine_all(self) -> dict[str, list[str]]:
        """What stands in the way of each rule, active or not. It also tries the required connections."""
        began, rules = time.monotonic(), dict(self._registry.rules)
        found = await self._examine(self._marked.union(rules), rules.values(), network=True)
        self._postpone_recheck(began)
        return found

    async def _examine(
        self, names: set[str], rules: Iterable[LiveRule], *, network: bool
    ) -> dict[str, list[str]]:
        self._marked -= names
        try:
            found = await preflight_rules(
                rules, self._executor, self._services, self._budget, network=network
            )
        except BaseException:
            self._marked |= names
            raise
        for name in names:
            live = self._registry.rules.get(name) if name in found else None
            followed = live.definition.rule.source.followed_rules() if live else ()
            self._set_followed(name, followed)
            for other in followed:
                if other not in self._registry.rules:
                    found[name].append(
                        f'it follows the rule "{other}", which is not served; correct "rule" in its source'
                    )
            if not (live and found[name] and self._is_active(live)):
                self.obstacles.pop(name, None)
            elif network and live.plan.work.requires.network:
                self.mark(name)  # A failed connection is no obstacle here, since no recheck would try it.
            else:
                self.obstacles[name] = found[name]
        return found

    def _is_active(self, live: LiveRule) -> bool:
        return self._registry.state(live) is RuleState.ACTIVE

    def _postpone_recheck(self, began: float) -> None:
        self._next_recheck = began + (time.monotonic() - began) / _RECHECK_SHARE

    def _set_followed(self, name: str, followed: Iterable[str]) -> None:
        for other in self._followed.pop(name, ()):
            self._followers[other].remove(name)
            if not self._followers[other]:
                del self._followers[other]
        for other in followed:
            self._followed.setdefault(name, set()).add(other)
            self._followers.setdefault(other, set()).add(name)


def _unset_variables(value: Json, services: Services) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _unset_variables(each, services)
    elif (
        isinstance(value, str)
        and (uses(value, "env") or uses(value, "vars"))
        and variables(value) <= AUTHOR_VARIABLES
    ):
        try:
            render_text(value, source_scope(services.environment))
        except Failure as problem:
            yield f"its source: {problem}"
