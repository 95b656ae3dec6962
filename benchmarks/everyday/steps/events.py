"""Steps that happen at the sources: deliveries, files, logs and polled lists."""

import asyncio
import gzip
import json
import shutil
from pathlib import Path

from benchmarks.everyday.model import Due, Fault, Kind, Match, RuleModel
from benchmarks.everyday.steps.base import ON_FILES, Turn, step
from benchmarks.everyday.steps.edits import restore_rule
from benchmarks.everyday.world import replace_text
from benchmarks.wire import ask

_RECENT = 10
_ROTATED_LOGS = 12


def _writable(rule: RuleModel, kind: Kind) -> bool:
    return rule.kind is kind and not rule.folder_away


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


@step(
    4,
    lambda world, rule: (
        rule.kind is Kind.FOLDER and world.listens(rule) and any(world.watched(rule).iterdir())
    ),
)
async def change_file(turn: Turn) -> None:
    file = turn.chance.choice(sorted(turn.world.watched(turn.rule).iterdir()))
    how, text = turn.chance.choice(["change", "rewrite", "remove and restore", "delete"]), file.read_text()
    await turn.world.until_read(turn.rule)
    if how == "change":
        text = json.dumps([_file_match(turn).mark])
    turn.say(f"{how} {file.name}, with {text}")
    if how in ("remove and restore", "delete"):
        file.unlink()
        await asyncio.sleep(0.15)
    if how != "delete":
        replace_text(file, text)


@step(10, lambda _, rule: _writable(rule, Kind.LOG))
async def append_lines(turn: Turn) -> None:
    matches = [_file_match(turn) for _ in range(turn.chance.randint(1, 3))]
    turn.say(f"append {', '.join(match.mark for match in matches)}, each for {matches[0].due}")
    with turn.world.log(turn.rule).open("a") as log:
        log.writelines(f"{match.mark}\n" for match in matches)


@step(2, lambda world, rule: _writable(rule, Kind.LOG) and world.log(rule).exists())
async def rotate_log(turn: Turn) -> None:
    """As logrotate does with `compress` and `delaycompress`."""
    log = turn.world.log(turn.rule)
    turn.say("rotate the log")
    for number in range(_ROTATED_LOGS - 1, 1, -1):
        if (packed := Path(f"{log}.{number}.gz")).exists():
            packed.replace(f"{log}.{number + 1}.gz")
    if (last := Path(f"{log}.1")).exists():
        (packed := Path(f"{log}.2.gz")).write_bytes(gzip.compress(last.read_bytes()))
        shutil.copystat(last, packed)
    log.replace(last)


@step(1, lambda world, rule: rule.kind is Kind.LOG and world.listens(rule))
async def delete_log(turn: Turn) -> None:
    await append_lines(turn)
    await turn.world.until_read(turn.rule)  # The daemon can keep open only a file that it has seen.
    await append_lines(turn)
    turn.say("delete the log")
    turn.world.log(turn.rule).unlink()
    await turn.world.until_read(turn.rule)  # A stop would take the last lines with it.


@step(6, lambda _, rule: rule.kind is Kind.LIST)
async def add_item(turn: Turn) -> None:
    match = turn.world.model.add_match(turn.rule)
    turn.say(f"add {match.mark} to the polled list")
    turn.world.target.lists[turn.rule.tag].append(match.mark)


@step(2, lambda _, rule: rule.kind in ON_FILES)
async def move_watched_folder(turn: Turn) -> None:
    rule, here = turn.rule, turn.world.watched(turn.rule)
    away = here.with_name(f"{here.name}.away")
    turn.say(f"move the watched folder {'back' if rule.folder_away else 'away'}")
    if rule.folder_away:
        away.rename(here)
    else:
        here.rename(away)
    rule.folder_away = not rule.folder_away
