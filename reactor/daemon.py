"""The daemon: the engine with its HTTP interface, and the process that runs them."""

import asyncio
import gc
import os
import resource
import signal
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import structlog

from reactor import __version__
from reactor.api.root_app import root_app
from reactor.api.server import ApiServer, listen, local_url
from reactor.engine.damage import DamageMonitor
from reactor.engine.problems import ProblemKind
from reactor.home import Home
from reactor.logs import configure_logs
from reactor.runtime import Runtime
from reactor.settings import Settings
from reactor.store import database
from reactor.store.journal import Journal
from reactor.store.reads import StoreReader
from reactor.store.state import StateStore
from reactor.words import counted
from reactor_core import clock
from reactor_core.errors import NotFound
from reactor_core.services import Services
from reactor_core.standard_streams import queue_standard_streams

log = structlog.get_logger()
_MAX_OPEN_FILES = 65536
_CLOSE_TIMEOUT = 5.0


@asynccontextmanager
async def open_daemon(
    home: Home, settings: Settings, paths: Sequence[Path] = (), *, http: bool = True
) -> AsyncIterator[Runtime]:
    for path in paths:
        if not path.expanduser().exists():
            raise NotFound(f"there is no rule file or folder {path}")
    async with AsyncExitStack() as stack:
        stack.enter_context(home.claim())
        # Senders that connect while the rules load are kept waiting, not turned away.
        listener = stack.enter_context(listen(settings.host, settings.port)) if http else None
        runtime = await stack.enter_async_context(_open_runtime(home, settings, paths))
        if runtime.chat:
            from reactor.chat.tasks import start_chat

            stack.callback(start_chat(runtime, runtime.chat).cancel)
        if listener is None:
            runtime.tasks.start_soon(runtime.agent_preloader.run)
            yield runtime
            return
        server, stopped = ApiServer(root_app(runtime), settings.limits.body_time), anyio.Event()
        runtime.url = local_url(listener)
        runtime.services.processes.own_ports.add(listener.getsockname()[1])

        async def serve() -> None:
            await server.serve([listener])
            stopped.set()

        runtime.tasks.start_soon(serve)
        await server.listening.wait()
        home.announce(runtime.url, __version__)
        runtime.tasks.start_soon(runtime.agent_preloader.run)
        try:
            yield runtime
        finally:
            runtime.updates.close()
            runtime.outbox.close()
            server.stopping.set()
            await stopped.wait()


@asynccontextmanager
async def _open_runtime(home: Home, settings: Settings, paths: Sequence[Path] = ()) -> AsyncIterator[Runtime]:
    """Starts the engine, and stops it on exit. The caller must hold `home.claim()`."""
    failure: BaseException | None = None
    served = [path.expanduser().absolute() for path in paths]
    async with AsyncExitStack() as stack:
        journal = Journal(await stack.enter_async_context(database.connect(database.writer(home.database))))
        reader = await stack.enter_async_context(database.connect(database.reader(home.database)))
        reads = StoreReader(reader)
        services = Services(home.path, settings.limits, settings.vars)
        stack.callback(clock.set_offset, None)
        stack.push_async_callback(_close, services)
        state_store, numbers = StateStore(journal, await reads.state()), await reads.last_numbers()
        tasks = await stack.enter_async_context(anyio.create_task_group())
        try:
            runtime = Runtime(
                home=home,
                settings=settings,
                services=services,
                journal=journal,
                reads=reads,
                state_store=state_store,
                last_numbers=numbers,
                paths=served,
                tasks=tasks,
            )
            damage = DamageMonitor(home.database, runtime.problems, journal.connection, reader)
            await runtime.start()
            tasks.start_soon(damage.run)
            try:
                yield runtime
            finally:
                await runtime.stop()
        except Exception as error:
            # Raised outside the task group, which would wrap it.
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure


async def _close(services: Services) -> None:
    with anyio.move_on_after(_CLOSE_TIMEOUT, shield=True):
        await services.close()


def run_daemon(
    home: Home, settings: Settings, paths: Sequence[Path], on_ready: Callable[[Runtime], None]
) -> None:
    """Takes over the process until SIGINT or SIGTERM. A second signal ends the wait for running work."""
    redactors: list[Callable[[object], object]] = [lambda value: value]
    outputs = queue_standard_streams()
    configure_logs(settings.log_level, lambda value: redactors[-1](value))
    _tune_process()

    async def main() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

            async def interrupt_on_next_signal(runtime: Runtime) -> None:
                await anext(signals)
                runtime.runner.interrupt_all()

            async with open_daemon(home, settings, paths) as runtime:
                redactors.append(runtime.services.environment.redact)
                for output in outputs:
                    output.on_drop = partial(_report_dropped_lines, runtime, asyncio.get_running_loop())
                gc.freeze()
                gc.enable()
                log.info("daemon.ready", url=runtime.url, rules=len(runtime.registry.rules), pid=os.getpid())
                on_ready(runtime)
                await anext(signals)
                log.info("daemon.stopping", running=len(runtime.runner.attempts))
                runtime.tasks.start_soon(interrupt_on_next_signal, runtime)
        log.info("daemon.stopped")

    anyio.run(main, backend_options={"use_uvloop": True})


def _report_dropped_lines(runtime: Runtime, loop: asyncio.AbstractEventLoop, lines: int) -> None:
    """Any thread may call it."""

    def report() -> None:
        total = counted(runtime.problems.count(ProblemKind.DROPPED) + lines, "line")
        text = (
            f"the log has lost {total}, because the daemon's output was not being read; "
            "send it to a file, or to a program that reads it"
        )
        runtime.problems.report(ProblemKind.DROPPED, text, clock.now(), count=lines)

    with suppress(RuntimeError):  # The loop has ended.
        loop.call_soon_threadsafe(report)


def _tune_process() -> None:
    # The objects that are made during the start stay in use, so collecting them would only cost time.
    gc.disable()
    # Collect less often than by default, but often enough that a young collection never blocks the loop.
    gc.set_threshold(10_000, 2, 50)
    # The store's thread needs the GIL between statements, and by default would wait 5 ms for it.
    sys.setswitchinterval(0.0002)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
