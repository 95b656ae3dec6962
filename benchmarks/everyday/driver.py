"""Draws the steps from a seed, and tells the history of the first fault."""

import signal
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.bench import Invalid
from benchmarks.everyday.model import Fault, Kind, Model, RuleModel
from benchmarks.everyday.recovery import Recovery
from benchmarks.everyday.steps import STEPS, Turn
from benchmarks.everyday.steps.edits import create_rule
from benchmarks.everyday.target import open_target
from benchmarks.everyday.world import World

_KINDS = (Kind.HOOK, *Kind)
_STEPS_BETWEEN_RECOVERIES = 100
_LINES_SHOWN = 40


class Line(NamedTuple):
    """A line of the history. It has no rule if it concerns them all."""

    step: int
    rule: RuleModel | None
    text: str


class Driver:
    """One run of the test."""

    def __init__(self, world: World, seed: int, without: Collection[str]) -> None:
        self.counts: Counter[str] = Counter()
        self._world, self._model, self._chance = world, world.model, Random(seed)
        self._steps = {name: step for name, step in sorted(STEPS.items()) if name not in without}
        self._recovery = Recovery(world, self.counts)
        self._history: list[Line] = []

    async def drive(self, steps: int) -> None:
        world = self._world
        await world.start()
        for kind in _KINDS:
            await create_rule(world, kind)
        for self._model.step in range(1, steps + 1):
            await self._take_step()
            world.check()
            if self._model.step % _STEPS_BETWEEN_RECOVERIES == 0 or self._model.step == steps:
                await self._recover()
        # Whatever the daemon has stored wrongly shows after one more start.
        self._say(None, "restart the daemon")
        await world.stop(signal.SIGTERM)
        await self._recover()
        await world.stop(signal.SIGTERM)
        world.check()
        self.counts["matches done"] = sum(match.done for match in self._model.matches.values())

    def history(self, rule: RuleModel | None) -> str:
        lines = [line for line in self._history if rule is None or line.rule in (rule, None)]
        return "\n".join(
            f"{line.step:>6}  {f'{line.rule.tag}: ' if line.rule else ''}{line.text}"
            for line in lines[-_LINES_SHOWN:]
        )

    async def _take_step(self) -> None:
        while True:
            (name,) = self._chance.choices(list(self._steps), [step.weight for step in self._steps.values()])
            step = self._steps[name]
            if rules := [rule for rule in self._model.rules if step.possible(self._world, rule)]:
                break
        rule = self._chance.choice(rules)
        about = None if step.concerns_all else rule
        self.counts[name] += 1
        await step.action(Turn(self._world, rule, self._chance, lambda text: self._say(about, text)))

    async def _recover(self) -> None:
        self._say(None, "end all trouble, and retry what failed")
        await self._recovery.recover()

    def _say(self, rule: RuleModel | None, text: str) -> None:
        self._history.append(Line(self._model.step, rule, text))


async def drive(folder: Path, steps: int, seed: int, without: Collection[str] = ()) -> Counter[str]:
    """What was exercised. Raises `Invalid` at the first broken promise, with the steps that led to it."""
    model = Model()
    async with open_target(model) as target:
        world = World(folder, model, target)
        driver = Driver(world, seed, without)
        try:
            await driver.drive(steps)
        except Exception as error:
            history = driver.history(error.rule if isinstance(error, Fault) else None)
            said = error if isinstance(error, Invalid) else repr(error)
            raise Invalid(f"seed {seed}, step {model.step}: {said}\nThe last steps:\n{history}") from error
        finally:
            world.close()
    return driver.counts
