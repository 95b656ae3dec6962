"""Steps that change the rule files."""

import time

from benchmarks.everyday.model import Due, Kind, RuleModel
from benchmarks.everyday.rule_files import GUARDS
from benchmarks.everyday.steps.base import ON_FILES, Turn, step
from benchmarks.everyday.world import World
from reactor_core.clock import rfc3339

_SCHEDULES = (Kind.TICK, Kind.ONE_OFF)


def _editable(world: World, rule: RuleModel) -> bool:
    return rule.served and not rule.broken and (world.running or rule.edit_stored)


async def create_rule(world: World, kind: Kind, name: str | None = None) -> RuleModel:
    rule = world.model.add_rule(kind, name)
    if kind in ON_FILES:
        world.watched(rule).mkdir(parents=True)
    if kind is Kind.LOG:
        world.log(rule).write_text(f"{world.model.add_match(rule).mark}\n")
    elif kind is Kind.ONE_OFF:
        rule.at = rfc3339(time.time() + world.slept + 0.5)
        world.model.add_match(rule)
    elif kind is Kind.LIST:
        world.target.lists[rule.tag] = [world.model.add_match(rule, Due.NONE).mark]
    await world.save(rule)
    if kind in (Kind.LIST, Kind.LOG):  # What came before the first reading is not new.
        await world.until_read(rule, rule.matches[0].mark)
    return rule


@step(5, _editable)
async def edit_rule(turn: Turn) -> None:
    rule, part = turn.rule, turn.chance.choice(["pace", "work", "guard"])
    value = turn.chance.choice(list(GUARDS)) if part == "guard" else turn.chance.randrange(100)
    turn.say(f"set its {part} to {value}")
    setattr(rule, part, value)
    await turn.world.save(rule)


@step(3, _editable)
async def rename_rule(turn: Turn) -> None:
    turn.rule.name = f"name-{next(turn.world.model.numbers)}"
    turn.say(f"rename it to {turn.rule.name}")
    await turn.world.save(turn.rule)


@step(1, _editable)
async def rename_rule_file(turn: Turn) -> None:
    rule, old = turn.rule, turn.world.served / turn.rule.file
    rule.file = f"file-{next(turn.world.model.numbers)}.yaml"
    turn.say(f"rename its file to {rule.file}")
    old.rename(old.with_name(rule.file))
    await turn.world.save(rule)


# The last good version is saved just after it is loaded, so a kill can come between the two.
@step(1, lambda world, rule: world.running and _editable(world, rule))
async def break_rule(turn: Turn) -> None:
    turn.say("make a mistake in it")
    turn.rule.broken = True
    await turn.world.save(turn.rule)


@step(1.5, _editable)
async def remove_rule(turn: Turn) -> None:
    turn.say("remove its file")
    turn.rule.served = False
    await turn.world.save(turn.rule)


@step(6, lambda _, rule: rule.broken or not rule.served)
async def restore_rule(turn: Turn) -> None:
    turn.say("restore its file")
    turn.rule.served, turn.rule.broken = True, False
    await turn.world.save(turn.rule)


async def _remove_for_good(world: World, rule: RuleModel) -> None:
    rule.served = rule.broken = False
    await world.save(rule)
    world.model.retire(rule)


# A schedule that takes the name of a schedule is an edit of it, and gets its runs.
@step(1.5, lambda world, rule: world.running and world.target.accepts and rule.kind not in _SCHEDULES)
async def replace_rule(turn: Turn) -> None:
    turn.say("remove it for good, and give its name to a new rule")
    await _remove_for_good(turn.world, turn.rule)
    await create_rule(turn.world, turn.rule.kind, turn.rule.name)


@step(1, lambda world, rule: world.running and world.model.clock_is_right and rule.kind is Kind.ONE_OFF)
async def plan_one_off(turn: Turn) -> None:
    turn.say("remove it for good, and plan another")
    await _remove_for_good(turn.world, turn.rule)
    await create_rule(turn.world, Kind.ONE_OFF)


@step(0.5, lambda world, _: all(_editable(world, each) for each in world.model.rules), concerns_all=True)
async def switch_branch(turn: Turn) -> None:
    turn.say("take all rule files away, and bring them back")
    for served in (False, True):
        for rule in turn.world.model.rules:
            rule.served = served
        await turn.world.save(*turn.world.model.rules)


@step(
    3,
    lambda world, _: (
        not world.running and all(each.edit_stored and not each.broken for each in world.model.rules)
    ),
    concerns_all=True,
)
async def move_rules_folder(turn: Turn) -> None:
    world = turn.world
    turn.say("move the folder of the rules")
    world.served = world.served.rename(world.folder / f"rules-{next(world.model.numbers)}")
    for rule in world.model.rules:
        rule.edit_stored = False
