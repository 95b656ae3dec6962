"""Every workload by name. One is a function from a `Bench` to results, whose docstring is its help."""

from collections.abc import Callable, Coroutine, Sequence

from benchmarks.bench import Bench
from benchmarks.results import Result
from benchmarks.workloads import (
    actions,
    backlog,
    backtest,
    bodies,
    cron,
    editing,
    files,
    first_goal,
    footprint,
    goal,
    history,
    ingest,
    laptop,
    matching,
    polls,
    prompt,
)
from benchmarks.workloads.features import rule_keys, runs, services, status

Workload = Callable[[Bench], Coroutine[None, None, Sequence[Result]]]

SIDE_BY_SIDE: dict[str, Workload] = {
    "ingest": ingest.ingest,
    "webhook": actions.webhook,
    "log": actions.log,
    "shell": actions.shell,
    "delay": actions.delay,
    "cron": cron.cron,
    "start": footprint.start,
    "idle": footprint.idle,
}
WIDE: dict[str, Workload] = {
    "github": bodies.github,
    "huge-body": bodies.huge_body,
    "conditions": matching.conditions,
    "negations": matching.negations,
    "remembering": matching.remembering,
    "keys": matching.keys,
    "polls": polls.polls,
    "files": files.files,
    "folder": files.folder,
    "backlog": backlog.backlog,
    "history": history.history,
    "edit": editing.edit,
    "backtest": backtest.backtest,
    "goal": goal.goal,
    "first-goal": first_goal.first_goal,
    "change": goal.change,
    "prompt": prompt.prompt,
}
LAPTOP: dict[str, Workload] = {
    "laptop-events": laptop.events,
    "laptop-cron": laptop.cron,
    "laptop-goal": laptop.goal,
    "laptop-start": laptop.start,
}
FEATURES: dict[str, Workload] = {
    "status": status.status,
    "diff": runs.change,
    "conversation": runs.conversation,
    "live-output": runs.live_output,
    "rule-keys": rule_keys.rule_keys,
    "lists": services.lists,
    "phone": services.phone,
}
WORKLOADS = SIDE_BY_SIDE | WIDE | LAPTOP | FEATURES
WITH_PEERS = {*SIDE_BY_SIDE, "laptop-events", "laptop-cron"}
GROUPS = {
    "side-by-side": list(SIDE_BY_SIDE),
    "wide": list(WIDE),
    "laptop": list(LAPTOP),
    "features": list(FEATURES),
}
