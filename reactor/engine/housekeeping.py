"""Prunes the history as it grows and ages."""

import sqlite3
import time

import anyio
import structlog

from reactor.engine.core import Core
from reactor.store.journal import Journal
from reactor.store.pruning import Pruner

log = structlog.get_logger()
_SIZE_INTERVAL = 0.25
_AGE_INTERVAL = 3600.0


async def keep_house(pruner: Pruner, journal: Journal, core: Core, history_time: float) -> None:
    age_interval = min(_AGE_INTERVAL, history_time / 4)
    aged, commits = -age_interval, -1
    while True:
        await anyio.sleep(_SIZE_INTERVAL if commits != journal.commits else 4 * _SIZE_INTERVAL)
        try:
            if time.monotonic() - aged >= age_interval:
                aged = time.monotonic()
                await pruner.prune_old(time.time())
            if commits != journal.commits:
                commits = journal.commits
                await pruner.prune_to_size(core.dispatcher.waiting_size)
        except sqlite3.Error as error:
            log.warning("store.prune_failed", error=str(error))
