"""What a kind of step is. No choice of a step depends on timing, so a seed gives the same steps."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from benchmarks.everyday.model import Kind, RuleModel
from benchmarks.everyday.world import World

ON_FILES = (Kind.FOLDER, Kind.LOG)


@dataclass(frozen=True)
class Turn:
    """What one step gets. `say` writes a line of the history, and comes before anything that may fail."""

    world: World
    rule: RuleModel
    chance: Random
    say: Callable[[str], None]


Action = Callable[[Turn], Awaitable[None]]
Condition = Callable[[World, RuleModel], object]


@dataclass(frozen=True)
class Step:
    """A kind of step. It is done to one of the rules for which it is `possible`."""

    action: Action
    weight: float
    possible: Condition
    concerns_all: bool


STEPS: dict[str, Step] = {}


def step(weight: float, possible: Condition, *, concerns_all: bool = False) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        STEPS[action.__name__] = Step(action, weight, possible, concerns_all)
        return action

    return register
