"""The kinds of step. Whether one is possible depends on the model alone, so a seed gives the same steps."""

import asyncio
import json
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from benchmarks.everyday.model import Due, Fault, Kind, Match, RuleModel
from benchmarks.everyday.rule_files import GUARDS
from benchmarks.everyday.target import Mode
from benchmarks.everyday.world import World, replace_text
from benchmarks.wire import ask
from reactor_core.clock import rfc3339

_RECENT = 10
_HOUR, _DAY = 3600, 86400
_ON_FILES = (Kind.FOLDER, Kind.LOG)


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


def _editable(world: World, rule: RuleModel) -> bool:
    return rule.served and not rule.broken and (world.running or rule.edit_stored)


def _writable(rule: RuleModel, kind: Kind) -> bool:
    return rule.kind is kind and not rule.folder_away


# Things that match


async def _send(turn: Turn, match: Match, *statuses: int) -> int:
    daemon, rule = turn.world.daemon, turn.rule
    body, headers = json.dumps([match.mark]).encode(), {"Idempotency-Key": str(match.step)}
    status = (await ask(daemon.port, daemon.post(body, f"/hooks/{rule.tag}", headers))).status
    if status not in statuses:
        raise Fault(f"the delivery of {match.mark} got {status}, and not one of {statuses}", rule)
    if status == 202:
        match.acknowledged = True
    return status


@step(16, lambda world, rule: world.running and rule.kind is Kind.HOOK and rule.served)
async def deliver(turn: Turn) -> None:
    match = turn.world.model.add_match(turn.rule, Due.ONE if turn.world.listens(turn.rule) else Due.NONE)
    turn.say(f"deliver {match.mark}, for {match.due}")
    await _send(turn, match, 202)
    turn.world.edits_are_stored()


@step(4, lambda world, rule: world.running and rule.kind is Kind.HOOK and not (rule.served or rule.paused))
async def deliver_as_rule_returns(turn: Turn) -> None:
    match = turn.world.model.add_match(turn.rule, Due.AT_MOST_ONE)
    turn.say(f"deliver {match.mark} while the rule is away")
    status, _ = await asyncio.gather(_send(turn, match, 202, 503), restore_rule(turn))
    match.due = Due.ONE if status == 202 else Due.NONE


@step(4, lambda world, rule: rule.kind is Kind.HOOK and world.listens(rule) and rule.matches)
async def deliver_again(turn: Turn) -> None:
    match = turn.chance.choice(turn.rule.matches[-_RECENT:])
    turn.say(f"deliver {match.mark} again")
    if match.due is Due.ONE:
        await _send(turn, match, 200)
        return
    # One that came in a pause is a repeat too, unless the rule was edited since.
    match.due = Due.AT_MOST_ONE
    status = await _send(turn, match, *((200, 202) if match.acknowledged else (202,)))
    match.due = Due.ONE if status == 202 else Due.NONE


def _file_match(turn: Turn) -> Match:
    # A change passes unused in a pause, but the pause may be over by the time that it is read.
    return turn.world.model.add_match(turn.rule, Due.AT_MOST_ONE if turn.rule.paused else Due.ONE)


@step(10, lambda _, rule: _writable(rule, Kind.FOLDER))
async def write_file(turn: Turn) -> None:
    match = _file_match(turn)
    turn.say(f"write a new file with {match.mark}, for {match.due}")
    replace_text(turn.world.watched(turn.rule) / f"{match.step}.json", json.dumps([match.mark]))


@step(4, lambda world, rule: rule.kind is Kind.FOLDER and world.listens(rule) and rule.matches)
async def change_file(turn: Turn) -> None:
    files = sorted(turn.world.watched(turn.rule).glob("*.json"))
    if not files:
        return await write_file(turn)
    file, how = turn.chance.choice(files), turn.chance.choice(["change", "save unchanged", "delete"])
    turn.say(f"{how} {file.name}")
    await turn.world.until_read(turn.rule)
    if how == "delete":
        file.unlink()
    else:
        replace_text(file, json.dumps([_file_match(turn).mark]) if how == "change" else file.read_text())
    return None


@step(10, lambda _, rule: _writable(rule, Kind.LOG))
async def append_lines(turn: Turn) -> None:
    matches = [_file_match(turn) for _ in range(turn.chance.randint(1, 3))]
    turn.say(f"append {', '.join(match.mark for match in matches)}, each for {matches[0].due}")
    with (turn.world.watched(turn.rule) / "app.log").open("a") as log:
        log.writelines(f"{match.mark}\n" for match in matches)


@step(2, lambda world, rule: rule.kind is Kind.LOG and world.listens(rule))
async def rotate_log(turn: Turn) -> None:
    log, how = turn.world.watched(turn.rule) / "app.log", turn.chance.choice(["rename", "delete"])
    await append_lines(turn)
    await turn.world.until_read(turn.rule)  # The daemon can follow only a file that it has seen.
    await append_lines(turn)
    turn.say(f"{how} the log")
    if how == "rename":
        log.replace(log.with_name("app.log.1"))
    else:
        log.unlink()
        await turn.world.until_read(turn.rule)  # Only the running daemon still has the file.


@step(6, lambda _, rule: rule.kind is Kind.LIST)
async def add_item(turn: Turn) -> None:
    match = turn.world.model.add_match(turn.rule)
    turn.say(f"add {match.mark} to the polled list")
    turn.world.target.lists[turn.rule.tag].append(match.mark)


@step(2, lambda _, rule: rule.kind in _ON_FILES)
async def move_watched_folder(turn: Turn) -> None:
    rule, here = turn.rule, turn.world.watched(turn.rule)
    away = here.with_name(f"{here.name}.away")
    turn.say(f"move the watched folder {'back' if rule.folder_away else 'away'}")
    away.rename(here) if rule.folder_away else here.rename(away)
    rule.folder_away = not rule.folder_away


# Edits


async def create_rule(world: World, kind: Kind, name: str | None = None) -> RuleModel:
    rule = world.model.add_rule(kind, name)
    if kind in _ON_FILES:
        world.watched(rule).mkdir(parents=True)
    elif kind is Kind.ONE_OFF:
        rule.at = rfc3339(time.time() + world.slept + 0.5)
        world.model.add_match(rule)
    elif kind is Kind.LIST:
        world.target.lists[rule.tag] = [world.model.add_match(rule, Due.NONE).mark]
    await world.save(rule)
    if kind is Kind.LIST:  # The first reading is the baseline.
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


@step(1, lambda world, rule: _editable(world, rule) and rule.edit_stored)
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


@step(1.5, lambda world, rule: world.running and world.target.accepts and _replaceable(world, rule))
async def replace_rule(turn: Turn) -> None:
    world, old = turn.world, turn.rule
    turn.say("remove it for good, and give its name to a new rule")
    old.served = old.broken = False
    await world.save(old)
    world.model.retire(old)
    await create_rule(world, old.kind, old.name)


def _replaceable(world: World, rule: RuleModel) -> bool:
    # A schedule that takes the name of a schedule is an edit of it, and gets its runs.
    return rule.kind not in (Kind.TICK, Kind.ONE_OFF)


@step(1, lambda world, rule: world.running and world.clock_is_right and rule.kind is Kind.ONE_OFF)
async def plan_one_off(turn: Turn) -> None:
    world, old = turn.world, turn.rule
    turn.say("remove it for good, and plan another")
    old.served = old.broken = False
    await world.save(old)
    world.model.retire(old)
    await create_rule(world, Kind.ONE_OFF)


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


# The owner


@step(2, lambda world, rule: world.listens(rule))
async def pause(turn: Turn) -> None:
    turn.say("pause it")
    if turn.rule.kind in _ON_FILES:
        await turn.world.until_read(turn.rule)
    await turn.world.daemon.api(f"rules/{turn.rule.name}/pause", "POST")
    turn.rule.paused = True


@step(5, lambda world, rule: world.running and rule.served and rule.paused)
async def resume(turn: Turn) -> None:
    turn.say("resume it")
    await turn.world.daemon.api(f"rules/{turn.rule.name}/resume", "POST")
    turn.rule.paused = False


# The surroundings


@step(4, lambda *_: True, concerns_all=True)
async def change_target(turn: Turn) -> None:
    target = turn.world.target
    target.mode = turn.chance.choice(list(Mode)[1:]) if target.mode is Mode.UP else Mode.UP
    turn.say(f"the target is {target.mode}")


@step(1, lambda *_: True, concerns_all=True)
async def jump_clock(turn: Turn) -> None:
    seconds = turn.chance.choice([0, 0, 5, -5, _HOUR, -_HOUR, 60 * _DAY, -60 * _DAY])
    turn.say(f"the clock is wrong by {seconds:+} s")
    turn.world.clock.shift(seconds)
    turn.world.clock_is_right = False


@step(1, lambda *_: True, concerns_all=True)
async def sleep_machine(turn: Turn) -> None:
    seconds = turn.chance.choice([40, 700])
    turn.say(f"the machine sleeps for {seconds} s")
    turn.world.sleep(seconds)


@step(4, lambda world, _: world.running, concerns_all=True)
async def wait(turn: Turn) -> None:
    seconds = turn.chance.choice([0.02, 0.02, 0.05, 0.2, 0.2, 1.1])
    turn.say(f"wait {seconds} s")
    await asyncio.sleep(seconds)


@step(2, lambda world, _: world.running, concerns_all=True)
async def stop_daemon(turn: Turn) -> None:
    how = turn.chance.choice([signal.SIGKILL, signal.SIGTERM])
    turn.say(f"stop the daemon with {how.name}")
    await turn.world.stop(how)


@step(15, lambda world, _: not world.running, concerns_all=True)
async def start_daemon(turn: Turn) -> None:
    turn.say("start the daemon")
    await turn.world.start()
