"""Runs the monitors and the senders of notices. It is imported only with `notify` or `chat`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from traceback import format_exc
from typing import TYPE_CHECKING

import anyio
import structlog
from anyio.abc import TaskGroup

from executor.actions.notify import send
from reactor.alerts.address_health import AddressHealth
from reactor.alerts.approval_text import ApprovalWriter
from reactor.alerts.incidents import Incidents
from reactor.alerts.needs import NeedsMonitor
from reactor.alerts.notice import Message, Notice, Topic
from reactor.alerts.queue import Notifier
from reactor.alerts.runs import RunMonitor
from reactor.alerts.sender import NoticeSender
from reactor.alerts.sources import SourceMonitor
from reactor.engine.events.feeds import Feeds
from reactor.engine.needs import Needs
from reactor.engine.problems import Problems
from reactor.engine.rules.registry import RuleRegistry
from reactor.engine.runs.manager import RunManager
from reactor.messengers.notify_setting import address_mistakes
from reactor.store.journal import Journal
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.errors import Failure
from reactor_core.services import Services

if TYPE_CHECKING:
    from reactor.alerts.chat import Chat

log = structlog.get_logger()
_POLL_INTERVAL = 0.5
_DISK_KEY = "database"


class Alerts:
    """All monitors, and a sender for each address. Make it before the engine starts, so that it sees all.

    `site` returns the address with which links to the task centre begin. No notice goes two ways:
    a `chat` asks for approvals by itself, and gets the other notices only if there are no `urls`.
    """

    def __init__(
        self,
        *,
        urls: Sequence[str],
        chat: "Chat | None",
        runs: RunManager,
        registry: RuleRegistry,
        feeds: Feeds,
        needs: Needs,
        problems: Problems,
        journal: Journal,
        state_store: StateStore,
        services: Services,
        approval_writer: ApprovalWriter,
        site: Callable[[], str],
    ) -> None:
        self._urls, self._chat = urls, chat
        self._runs = runs
        self._health = AddressHealth(problems)
        self._readiness = needs.readiness
        self._notifier = notifier = Notifier(state_store, len(urls) or 1)
        environment = services.environment
        self._new_sender = partial(
            NoticeSender,
            runs=runs,
            journal=journal,
            environment=environment,
            approval_writer=approval_writer,
            site=site,
        )
        self._monitors = (
            RunMonitor(
                runs=runs,
                registry=registry,
                state_store=state_store,
                notifier=notifier,
                with_approvals=chat is None,
            ),
            SourceMonitor(feeds=feeds, environment=environment, state_store=state_store, notifier=notifier),
            NeedsMonitor(needs=needs, state_store=state_store, notifier=notifier),
            DiskMonitor(journal=journal, home=services.home, state_store=state_store, notifier=notifier),
        )

    async def run(self, tasks: TaskGroup) -> None:
        # Until its rules and runs are restored, a starting engine looks as if every incident had ended.
        while self._runs.suspended:
            await anyio.sleep(_POLL_INTERVAL)
        tasks.start_soon(self._start_senders, tasks)
        while True:
            await self._readiness.refresh()
            for monitor in self._monitors:
                try:
                    monitor.poll(clock.now())
                except Exception:  # A fault in a monitor must not end the daemon.
                    log.error("alerts.monitor_failed", exception=format_exc())
            await anyio.sleep(_POLL_INTERVAL)

    async def _start_senders(self, tasks: TaskGroup) -> None:
        if self._chat and not self._urls:
            sender = self._new_sender(send=self._chat.send_notice, address=self._notifier.addresses[0])
            tasks.start_soon(sender.run, name="notices")
            return
        mistakes = await address_mistakes(self._urls)
        for url, address in zip(self._urls, self._notifier.addresses, strict=True):
            if mistake := mistakes.get(address.number):
                log.error("notify.invalid", error=f"the notify setting: {mistake}")
                self._health.record(address.number, mistake)
            else:
                sender = self._new_sender(send=partial(self._send_to, url, address.number), address=address)
                tasks.start_soon(sender.run, name="notices")

    async def _send_to(self, url: str, number: int, message: Message) -> None:
        try:
            await send([url], message.title, message.text)
        except Failure as failure:
            self._health.record(number, f"address {number} failed, as {failure}")
            raise
        self._health.record(number, None)


class DiskMonitor:
    """Reports that the database cannot be written. Only its notices are sent without being stored first."""

    def __init__(self, *, journal: Journal, home: Path, state_store: StateStore, notifier: Notifier) -> None:
        self._journal, self._home = journal, home
        self._full = Incidents(state_store.state_map(Namespace.INCIDENTS, "disk"), notifier, Topic.DISK)
        # This hook also runs before each retry, so it sees a failure that ends between two polls.
        journal.before_commit.append(self._check)

    def poll(self, now: float) -> None:
        self._full.end_stable(now)
        if self._full.open and not (self._journal.problem or self._journal.damaged):
            text = f"The database in {self._home} is being written, and runs go on."
            self._full.end(_DISK_KEY, Notice("the disk works again", text), now)

    def _check(self) -> None:
        if self._journal.problem and not self._journal.damaged:  # Damage has a notice of its own.
            text = f"In {self._home}, {self._journal.problem}. Until then no run starts."
            self._full.begin(_DISK_KEY, Notice("the disk cannot be written", text), clock.now())
