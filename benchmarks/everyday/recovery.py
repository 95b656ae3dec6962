"""Ends all trouble, retries what the owner is shown, and demands that every match is then done."""

import asyncio
from collections import Counter
from random import Random

from benchmarks.everyday.model import Fault, Kind, RuleModel
from benchmarks.everyday.steps import Turn
from benchmarks.everyday.steps.commands import resume
from benchmarks.everyday.steps.events import move_watched_folder
from benchmarks.everyday.target import Mode
from benchmarks.everyday.world import World

_CLOCK_CHECK = 1.2  # The daemon looks at the wall clock once a second.
_CLOCK_TRIAL = 601  # It follows any jump that has lasted so long.
_OWNER_IS_TOLD = ("failed-runs", "blocked-runs", "dropped")


class Recovery:
    """The owner who comes back to the machine."""

    def __init__(self, world: World, counts: Counter[str]) -> None:
        self._world, self._counts = world, counts
        self._refused: set[str] = set()
        """The runs that cannot be retried. That is a fault only if a match is left undone by it."""

    async def recover(self) -> None:
        world, model = self._world, self._world.model
        await self._end_trouble()
        ticks = model.ticks

        async def unmet() -> Fault | None:
            await world.approve_runs()
            await self._retry_ended_runs()
            if undone := model.undone():
                first = undone[0]
                run = await world.daemon.api(f"runs/{first.run}") if first.run else {}
                fate = {key: run[key] for key in ("id", "status", "reason", "message") if key in run}
                text = f"{first.mark} (of step {first.step}) was never done, nor were {len(undone) - 1} more"
                return Fault(f"{text}: {fate or 'no run brought it to the target'}", first.rule)
            return Fault("the schedule has fallen silent", self._schedule) if model.ticks == ticks else None

        await world.until(unmet)
        world.edits_are_stored()

    @property
    def _schedule(self) -> RuleModel:
        return next(rule for rule in self._world.model.rules if rule.kind is Kind.TICK)

    async def _end_trouble(self) -> None:
        world, rules = self._world, self._world.model.rules
        world.target.mode = Mode.UP
        world.clock.shift(0)
        if not world.running:
            await world.start()
        if not world.model.clock_is_right:
            await asyncio.sleep(_CLOCK_CHECK)
            world.sleep(_CLOCK_TRIAL)
            await asyncio.sleep(_CLOCK_CHECK)
            world.model.clock_is_right = True
        amiss = [rule for rule in rules if rule.broken or not rule.served or rule.guard == "budget"]
        for rule in amiss:
            rule.served, rule.broken = True, False
            rule.guard = "queue" if rule.guard == "budget" else rule.guard
        await world.save(*amiss)
        for rule in rules:
            turn = Turn(world, rule, Random(), lambda _: None)
            if rule.folder_away:
                await move_watched_folder(turn)
            if rule.paused:
                await resume(turn)

    async def _retry_ended_runs(self) -> None:
        daemon = self._world.daemon
        rules = {rule.name: rule for rule in self._world.model.rules if rule.kind is not Kind.TICK}
        ended = [
            run
            for name in rules
            for status in ("failed", "blocked", "cancelled")
            for run in await daemon.api(f"runs?rule={name}&status={status}&limit=100000")
            if run["id"] not in self._refused
        ]
        if not ended:
            return
        needs = (await daemon.api("status"))["needs"]["first"]
        told = {need["rule"] for need in needs if need["kind"] in _OWNER_IS_TOLD}
        for run in ended:
            retry, rule = f"runs/{run['id']}/retry", rules[run["rule"]]
            reply = await self._world.command(retry)
            if b"set guards.batch again" in reply.body and rule.guard != "batch":
                rule.guard = "batch"
                await self._world.save(rule)
                reply = await self._world.command(retry)
            if reply.status != 200:
                self._refused.add(run["id"])
            elif run["rule"] in told and run["message"]:
                self._counts["runs retried by the owner"] += 1
            else:
                text = f"{run['id']} was {run['status']} ({run['message']}), and the owner was not told"
                raise Fault(text, rule)
