"""Steps that concern the target, the clock and the daemon's process."""

import asyncio
import signal

from benchmarks.everyday.steps.base import Turn, step
from benchmarks.everyday.target import Mode

_HOUR, _DAY = 3600, 86400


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
    turn.world.model.clock_jumped()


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
