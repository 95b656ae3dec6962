"""Steps in which the owner gives a command."""

from benchmarks.everyday.steps.base import ON_FILES, Turn, step


@step(2, lambda world, rule: world.listens(rule))
async def pause(turn: Turn) -> None:
    turn.say("pause it")
    if turn.rule.kind in ON_FILES:
        await turn.world.until_read(turn.rule)
    await turn.world.daemon.api(f"rules/{turn.rule.name}/pause", "POST")
    turn.rule.paused = True


@step(5, lambda world, rule: world.running and rule.served and rule.paused)
async def resume(turn: Turn) -> None:
    turn.say("resume it")
    await turn.world.daemon.api(f"rules/{turn.rule.name}/resume", "POST")
    turn.rule.paused = False


@step(1, lambda world, rule: world.running and rule.served)
async def retry_rule(turn: Turn) -> None:
    turn.say("retry its failed and blocked runs")
    await turn.world.command(f"rules/{turn.rule.name}/retry")


@step(1, lambda world, _: world.running, concerns_all=True)
async def approve_runs(turn: Turn) -> None:
    turn.say("approve all runs that ask")
    await turn.world.approve_runs()
