"""Puts the engine together, starts it where the last daemon left off, and stops it in order."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from executor.attempt.agent_preloader import AgentPreloader
from executor.attempt.executor import Executor
from executor.guards.ledger import Spend
from executor.guards.policy import Stage
from reactor.alerts.counts import RunCounts
from reactor.engine.events.decider import Decider
from reactor.engine.events.feed import FeedContext
from reactor.engine.events.feeds import Feeds
from reactor.engine.events.memory_host import DaemonMemoryHost
from reactor.engine.events.webhooks import WebhookReceiver
from reactor.engine.needs import Needs
from reactor.engine.problems import ProblemKind, Problems
from reactor.engine.rules.auto_pause import AutoPause
from reactor.engine.rules.readiness import Readiness
from reactor.engine.rules.registry import RuleRegistry, RuleState
from reactor.engine.rules.reload import follow_files
from reactor.engine.rules.stored import StoredRules
from reactor.engine.runs.attempt_host import HostServices
from reactor.engine.runs.conversations import ConversationStore
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.outbox import Outbox
from reactor.engine.runs.problem_reports import ProblemReports
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.request_builder import RequestBuilder, run_number_of
from reactor.engine.runs.runner import RemoteExecutor, Runner
from reactor.engine.tasks import TimerDriver
from reactor.engine.timekeeper import Timekeeper
from reactor.engine.updates import UpdateBus
from reactor.home import Home, TokenKind
from reactor.settings import Settings
from reactor.store.journal import Journal
from reactor.store.pruning import Pruner, prune_forever
from reactor.store.reads import StoreReader
from reactor.store.state import StateStore
from reactor_core import clock
from reactor_core.services import Services
from sources.watcher import Watcher
from sources.webhook import WebhookSecrets

if TYPE_CHECKING:
    from reactor.alerts.approval_text import ApprovalWriter
    from reactor.alerts.chat import Chat

_SHUTDOWN_TIMEOUT = 5.0


class Runtime:
    """The parts of a running engine, for the operations to act on."""

    def __init__(
        self,
        *,
        home: Home,
        settings: Settings,
        services: Services,
        journal: Journal,
        reads: StoreReader,
        state_store: StateStore,
        last_numbers: tuple[int, int],
        paths: Sequence[Path],
        tasks: TaskGroup,
    ) -> None:
        self.home, self.settings, self.services = home, settings, services
        self.journal, self.reads, self.state_store, self.tasks = journal, reads, state_store, tasks
        self.url: str | None = None
        """The daemon's HTTP address. It is None until the server listens."""
        self.zone = settings.zone()
        self.tokens = {kind: home.token(kind) for kind in TokenKind}
        self.owner_token = self.tokens[TokenKind.OWNER]
        keys = settings.model_key, settings.temporal_api_key
        for secret in filter(None, (*self.tokens.values(), *keys, *settings.notify)):
            services.environment.protect(secret)

        self.problems = Problems(state_store, services.environment)
        self.timer_driver, self.watcher = TimerDriver(), Watcher()
        self.timekeeper = Timekeeper(state_store, self.problems, self.timer_driver)
        self.started = clock.now()
        timer_queue, limits = self.timer_driver.timer_queue, settings.limits
        last_event, last_run = last_numbers
        recorder = Recorder(journal, last_run)
        self.runs = runs = RunManager(
            writer=journal,
            recorder=recorder,
            state_store=state_store,
            timer_queue=timer_queue,
            limits=limits,
            zone=self.zone,
            budget=settings.budget,
        )
        self.retry_lock = anyio.Lock()
        """Held from reading a run's record to retrying it, or a second retry could repeat a success."""
        self.decider = Decider(journal, state_store, runs, timer_queue, limits, last_event)
        self.executor = Executor(services, settings.models)
        self.outbox = Outbox(runs, state_store, timer_queue)
        self.request_builder = RequestBuilder(reads, state_store)
        self.remote = _remote_executor(runs, state_store, services, settings)
        host_services = HostServices(
            runs=runs,
            journal=journal,
            timer_queue=timer_queue,
            conversations=ConversationStore(journal, reads),
            outbox=self.outbox,
        )
        self.runner = Runner(host_services, self.request_builder, self.executor, self.remote, tasks)
        context = FeedContext(
            decider=self.decider,
            journal=journal,
            state_store=state_store,
            problems=self.problems,
            services=services,
            watcher=self.watcher,
            timer_driver=self.timer_driver,
            zone=self.zone,
            rules=runs.rules,
            latest_start=runs.latest_start,
        )
        self.feeds = Feeds(context, tasks)
        self._memory_host = DaemonMemoryHost(self.feeds, reads, self.timekeeper, runs.pinned_events)
        self.decider.memories.host = self._memory_host
        self.timekeeper.observers.append(self._follow_clock)
        self.webhooks = WebhookReceiver(
            self.feeds, reads, WebhookSecrets(services.environment, self.tokens[TokenKind.WEBHOOK])
        )
        self.registry = RuleRegistry(
            runs,
            self.feeds,
            StoredRules(state_store, limits),
            paths,
            self.executor.starts_agent,
            settings.models,
        )
        journal.before_commit.append(recorder.flush)
        self.updates = UpdateBus(journal)
        runs.observers += [self.feeds.run_changed, self.updates.run_changed, self.outbox.run_changed]
        runs.undo_observers.append(self.feeds.run_undone)
        self.registry.observers += [self.updates.rule_changed, lambda _: self.outbox.wake()]
        context.health_observers.append(self.updates.health_changed)
        self.problems.observers.append(self.updates.needs_changed)
        self._problem_reports = ProblemReports(self.problems)
        runs.outage_observers.append(self._problem_reports.outage_changed)
        self.agent_preloader = AgentPreloader(services, settings.models)
        self.registry.observers.append(self._preload_agent)
        readiness = Readiness(self.registry, self.executor, services, settings.budget)
        self.needs = Needs(
            runs=runs, registry=self.registry, feeds=self.feeds, readiness=readiness, reads=reads
        )
        self.run_counts = RunCounts()
        runs.observers.append(self.run_counts)
        self.chat = _chat(settings, services, state_store, self.problems)
        self._install_monitors()

    def approval_writer(self) -> "ApprovalWriter":
        from reactor.alerts.approval_text import ApprovalWriter

        return ApprovalWriter(
            reads=self.reads,
            request_builder=self.request_builder,
            executor=self.executor,
            environment=self.services.environment,
            zone=self.zone,
        )

    def _install_monitors(self) -> None:
        settings = self.settings
        self.problems.resolve(ProblemKind.NOTIFY)  # The setting may have changed since the last start.
        if settings.notify or self.chat:
            from reactor.alerts.monitors import Alerts

            alerts = Alerts(
                urls=settings.notify,
                chat=self.chat,
                runs=self.runs,
                registry=self.registry,
                feeds=self.feeds,
                needs=self.needs,
                problems=self.problems,
                journal=self.journal,
                state_store=self.state_store,
                services=self.services,
                approval_writer=self.approval_writer(),
                site=lambda: settings.site(self.url),
            )
            self.tasks.start_soon(alerts.run, self.tasks, name="alerts")
        if settings.failures_to_pause:
            auto_pause = AutoPause(
                registry=self.registry,
                state_store=self.state_store,
                max_failures=settings.failures_to_pause,
            )
            self.runs.observers.append(auto_pause.run_changed)
            self.registry.observers.append(auto_pause.rule_changed)

    async def start(self) -> None:
        """Goes on where the last daemon left off."""
        runs, settings, tasks = self.runs, self.settings, self.tasks
        runs.suspend()
        tasks.start_soon(self.journal.run)
        tasks.start_soon(self.watcher.run)
        await self.services.processes.reap_orphans()
        await self.executor.recover()
        await self._restore_spend()
        await self.registry.serve(self.registry.read())
        pruner = Pruner(
            self.journal.connection,
            limits=settings.limits,
            kept_runs=settings.max_run_history,
            pinned=runs.pinned_events,
            on_loss=self._problem_reports.runs_pruned,
        )
        await self._restore_runs(pruner)
        if self.remote:
            tasks.start_soon(self.remote.run)
        runs.resume(clock.now())
        tasks.start_soon(self.timekeeper.run)
        tasks.start_soon(self._memory_host.run)
        self.timer_driver.start()
        await self.feeds.start()
        tasks.start_soon(
            prune_forever,
            pruner,
            self.journal,
            lambda: runs.waiting_size + self._memory_host.held_size,
            settings.limits.history_time,
        )
        tasks.start_soon(
            self.executor.prune_forever, lambda key: run_number_of(key) in runs.open, self._unresolved_keys
        )
        tasks.start_soon(self.registry.identities.prune_forever)
        if self.registry.paths:
            tasks.start_soon(follow_files, self.registry, self.watcher)
        rules = (live.definition.rule for live in runs.rules.values())
        if any(action.kind == "webhook" for rule in rules for action in rule.all_actions()):
            tasks.start_soon(self.services.http.warm)

    async def _restore_spend(self) -> None:
        ledger = self.runs.ledger
        # A week of days, in case the clock has been set back.
        for day, rule, *spent in await self.reads.spend(ledger.day(clock.cautious_now() - 7 * 86400)):
            ledger.restore(day, rule, Spend(*spent))  # type: ignore[arg-type]

    async def _restore_runs(self, pruner: Pruner) -> None:
        """Takes back the unfinished runs that the previous daemon left."""
        restored = self.runs.restore(await self.reads.open_runs())
        await pruner.forget_revisions({run.revision for run in restored})
        self.outbox.restore()
        self.needs.restore()
        for run in restored:
            if run.stage is Stage.RUNNING:
                await self.runner.recover(run)
        self.registry.check_restored()

    def _preload_agent(self, name: str) -> None:
        if (live := self.registry.rules.get(name)) and live.policy.runs_agent:
            rule = live.definition.rule
            if not rule.worker and self.registry.state(live) is RuleState.ACTIVE:
                self.agent_preloader.add(rule.agent)

    def _follow_clock(self, seconds: float, now: float) -> None:
        self.started += seconds
        for live in self.registry.rules.values():
            self.decider.memories.shift(live, seconds)
        self.runs.shift(seconds, now)

    async def _unresolved_keys(self) -> set[str]:
        return {self.request_builder.key(*run) for run in await self.reads.started_unresolved_runs()}

    async def stop(self) -> None:
        self.timekeeper.save()
        self.feeds.stop()
        self.timer_driver.stop()
        await self.runner.drain(self.settings.drain_time)
        with anyio.move_on_after(_SHUTDOWN_TIMEOUT):
            await self.journal.stored()


def _remote_executor(
    runs: RunManager, state_store: StateStore, services: Services, settings: Settings
) -> RemoteExecutor | None:
    if not settings.temporal:
        return None
    from reactor.remote.daemon.dispatcher import RemoteDispatcher

    return RemoteDispatcher(runs, state_store, services, settings)


def _chat(
    settings: Settings, services: Services, state_store: StateStore, problems: Problems
) -> "Chat | None":
    if not settings.chat:
        problems.resolve(ProblemKind.CHAT)
        return None
    from reactor.alerts.chat import Chat
    from reactor.messengers.setting import open_messenger

    messenger = open_messenger(settings.chat, services)
    return Chat(messenger, state_store=state_store, problems=problems, environment=services.environment)
