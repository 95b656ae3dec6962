"""Starts all that the `notify` setting needs."""

import time
from traceback import format_exc
from typing import TYPE_CHECKING

import anyio
import structlog

from executor.actions.notify import malformed
from reactor.alerts.addresses import malformed_among
from reactor.alerts.disk import DiskWatch
from reactor.alerts.queue import Notifier
from reactor.alerts.rules import RuleWatch
from reactor.alerts.runs import RunWatch
from reactor.alerts.sender import Sender
from reactor.alerts.sources import SourceWatch

if TYPE_CHECKING:
    from reactor.runtime import Runtime

log = structlog.get_logger()
_INTERVAL = 0.5


def keep_lookout(runtime: "Runtime", notifier: Notifier) -> None:
    watches = (
        RunWatch(runtime, notifier),
        SourceWatch(runtime, notifier),
        RuleWatch(runtime, notifier),
        DiskWatch(runtime, notifier),
    )

    async def look_out() -> None:
        # Until its rules and runs are back, a starting engine looks as if every trouble were over.
        while runtime.runs.suspended:
            await anyio.sleep(_INTERVAL)
        runtime.tasks.start_soon(_start_senders, runtime, notifier)
        while True:
            for watch in watches:
                try:
                    watch.look(time.time())
                except Exception:  # Telling of trouble must not end the daemon.
                    log.error("lookout.failed", exception=format_exc())
            await anyio.sleep(_INTERVAL)

    runtime.tasks.start_soon(look_out, name="lookout")


async def _start_senders(runtime: "Runtime", notifier: Notifier) -> None:
    urls = runtime.settings.notify
    refused = await malformed_among(urls, runtime.services)
    for url, mailbox in zip(urls, notifier.mailboxes, strict=True):
        if url in refused:
            log.error("notify.invalid", error=f"the notify setting: {malformed(url, mailbox.number)}")
        else:
            runtime.tasks.start_soon(Sender(runtime, mailbox, url).run, name="notices")
