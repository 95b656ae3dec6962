"""The process of `reactor worker`."""

import os
import signal
from datetime import timedelta

import anyio
import structlog
from temporalio.client import Client
from temporalio.worker import Worker

from executor.attempt.executor import Executor
from reactor.home import Home
from reactor.logs import configure_logs
from reactor.remote.temporal import TemporalConnector, TemporalUnreachable, run_until_cancelled, task_queue
from reactor.remote.worker.activity import HEARTBEAT_INTERVAL, JobActivity, WorkerServices
from reactor.settings import Settings
from reactor_core.standard_streams import queue_standard_streams

log = structlog.get_logger()
_SHUTDOWN_TIMEOUT = 5.0


def run_worker(home: Home, settings: Settings, queue: str, runs: int) -> None:
    """Takes over the process until SIGINT or SIGTERM."""
    home.create()
    anyio.run(_until_signal, home, settings, queue, runs, backend_options={"use_uvloop": True})


async def _until_signal(home: Home, settings: Settings, queue: str, runs: int) -> None:
    services = WorkerServices(home.path, settings.limits)
    for secret in filter(None, (settings.model_key, settings.temporal_api_key)):
        services.environment.protect(secret)
    queue_standard_streams()
    configure_logs(settings.log_level, services.environment.redact)
    try:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            await services.processes.reap_orphans()
            executor = Executor(services, settings.models)
            await executor.recover()
            jobs = JobActivity(executor, services)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(executor.prune_forever, jobs.is_active)
                tasks.start_soon(_work, jobs, settings, queue, runs)
                await anext(signals)
                log.info("worker.stopping")
                tasks.cancel_scope.cancel()
    finally:
        await services.close()
    log.info("worker.stopped")


async def _work(jobs: JobActivity, settings: Settings, queue: str, runs: int) -> None:
    worker = Worker(
        await _connect(settings),
        task_queue=task_queue(queue),
        activities=[jobs.run],
        max_concurrent_activities=runs,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_INTERVAL),
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_time),
    )
    log.info("worker.ready", queue=queue, runs=runs, pid=os.getpid())
    await run_until_cancelled(worker, settings.drain_time + _SHUTDOWN_TIMEOUT)


async def _connect(settings: Settings) -> Client:
    connector, last_error = TemporalConnector(settings), ""
    while True:
        try:
            return await connector.connect()
        except TemporalUnreachable as error:
            if str(error) != last_error:
                log.warning("worker.waiting", message=(last_error := str(error)))
        await anyio.sleep(HEARTBEAT_INTERVAL)
