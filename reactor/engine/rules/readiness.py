"""Finds the rules that cannot run, before an event shows it."""

import time
from collections.abc import Iterable, Iterator

import anyio

from executor.attempt.executor import Executor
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
    rules: Iterable[LiveRule], executor: Executor, services: Services, *, network: bool
) -> dict[str, list[str]]:
    """What stands in the way of each rule. Without `network`, no connection is tried."""
    found: dict[str, list[str]] = {}
    waiting = iter(rules)

    async def examine() -> None:
        for live in waiting:
            rule = live.definition.rule
            # A worker's machine is not this one.
            of_work = [] if rule.worker else await executor.preflight(live.plan, network=network)
            of_source = _unset_variables(rule.source.model_dump(mode="json"), services)
            found[live.name] = list(dict.fromkeys([*of_source, *of_work]))
            await anyio.lowlevel.checkpoint()

    async with anyio.create_task_group() as tasks:
        for _ in range(_MAX_PARALLEL_PREFLIGHTS):
            tasks.start_soon(examine)
    return found


class Readiness:
    """The active rules whose preflight fails. A rule that passed is not examined again until it is marked."""

    def __init__(self, registry: RuleRegistry, executor: Executor, services: Services) -> None:
        self.obstacles: dict[str, list[str]] = {}
        self._registry, self._executor, self._services = registry, executor, services
        self._marked: set[str] = set()
        self._next_recheck = 0.0
        self._lock = anyio.Lock()
        self._followed: dict[str, tuple[str, ...]] = {}
        """For each active rule with a `run` source, the rule that it follows."""
        registry.observers.append(self.mark)

    def mark(self, name: str) -> None:
        """Has the next `refresh` examine this rule."""
        self._marked.add(name)

    async def refresh(self) -> None:
        """Examines the marked rules, and from time to time those that could not run."""
        async with self._lock:
            if self.obstacles and (began := time.monotonic()) >= self._next_recheck:
                await self.examine(set(self.obstacles))
                self._next_recheck = began + (time.monotonic() - began) / _RECHECK_SHARE
            if self._marked:
                await self.examine(self._marked.copy())

    async def examine(self, names: set[str]) -> None:
        registry = self._registry
        # The rules that follow these may have lost them, or got them back.
        followers = [name for name, others in self._followed.items() if not names.isdisjoint(others)]
        self._marked -= (names := names.union(followers))
        rules = (live for name in names if (live := registry.rules.get(name)))
        active = (live for live in rules if registry.state(live) is RuleState.ACTIVE)
        try:
            found = await preflight_rules(active, self._executor, self._services, network=False)
        except BaseException:
            self._marked |= names
            raise
        for name in names:
            self._followed.pop(name, None)
            live = registry.rules.get(name) if name in found else None
            if live and (followed := live.definition.rule.source.followed_rules()):
                self._followed[name] = followed
                found[name] += (
                    f'it follows the rule "{other}", which is not served; correct "rule" in its source'
                    for other in followed
                    if other not in registry.rules
                )
            if found.get(name):
                self.obstacles[name] = found[name]
            else:
                self.obstacles.pop(name, None)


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
