"""Starts all that the `notify` setting needs."""

import time
from typing import TYPE_CHECKING

import anyio

from reactor.alerts.courier import Courier
from reactor.alerts.disk import DiskWatch
from reactor.alerts.outbox import Outbox
from reactor.alerts.rules import RuleWatch
from reactor.alerts.runs import RunWatch
from reactor.alerts.sources import SourceWatch

if TYPE_CHECKING:
    from reactor.engine.runtime import Runtime

_INTERVAL = 0.5


def keep_lookout(runtime: "Runtime", outbox: Outbox) -> None:
    watches = (
        RunWatch(runtime, outbox),
        SourceWatch(runtime, outbox),
        RuleWatch(runtime, outbox),
        DiskWatch(runtime, outbox),
    )

    async def look_out() -> None:
        # Until its rules and runs are back, a starting engine looks as if every trouble were over.
        while runtime.core.dispatcher.draining:
            await anyio.sleep(_INTERVAL)
        for mailbox in outbox.mailboxes:
            runtime.tasks.start_soon(Courier(runtime, mailbox).run, name="notices")
        while True:
            for watch in watches:
                watch.look(time.time())
            await anyio.sleep(_INTERVAL)

    runtime.tasks.start_soon(look_out, name="lookout")
