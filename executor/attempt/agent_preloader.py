"""Loads what an agent needs in the background, so that its first goal does not wait for that."""

import asyncio
import gc

import structlog

from executor.agents.base import BACKENDS
from executor.agents.imports import import_in_thread
from executor.agents.options import AgentOptions, ModelDefaults
from reactor_core.services import Services

log = structlog.get_logger()

_WORKSPACE_MODULES = ("executor.attempt.copied_workspace", "executor.workspace.secret_files")


class AgentPreloader:
    """Preloads each kind of agent once. It starts no agent and sends no request."""

    def __init__(self, services: Services, models: ModelDefaults) -> None:
        self._services = services
        self._models = models
        self._seen: set[tuple[object, ...]] = set()
        self._waiting: asyncio.Queue[AgentOptions] = asyncio.Queue()

    def add(self, options: AgentOptions) -> None:
        kind = (options.backend, options.model, options.sandbox, bool(options.mcp))
        if kind not in self._seen:
            self._seen.add(kind)
            self._waiting.put_nowait(options)

    async def run(self) -> None:
        while True:
            options = await self._waiting.get()
            try:
                await self._preload(options)
            except Exception as error:  # The first run meets the same fault, and reports it to the owner.
                log.debug("agent.preload_failed", backend=options.backend, error=str(error))

    async def _preload(self, options: AgentOptions) -> None:
        backend = BACKENDS[options.backend]()
        if await backend.preflight(options, self._models, self._services):
            return  # An agent that cannot start should take no memory.
        await import_in_thread(*_WORKSPACE_MODULES)
        await backend.preload(options, self._models, self._services)
        if options.sandbox == "on":
            await self._services.processes.sandbox_kind()
        # A full collection of these libraries would stall the loop. An embedded daemon freezes nothing.
        if gc.get_freeze_count():
            gc.freeze()
        log.debug("agent.preloaded", backend=options.backend)
