"""The built-in agent as a back end."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from executor.agents.base import AgentAnswer, AgentTask, ApprovalNeeded, Backend
from executor.agents.builtin.ollama import DEFAULT_CONTEXT
from executor.agents.builtin.project import project_notes
from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.endpoint import Provider, choose_model, find_endpoint
from executor.agents.imports import import_in_thread, run_importing
from executor.agents.options import NO_LOGIN, AgentOptions, ModelDefaults
from executor.spend import Price
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.services import Services

if TYPE_CHECKING:
    from executor.agents.builtin.agent_loop import AgentLoop
    from executor.agents.builtin.tools import AgentTool

_MCP_MODULE = "executor.agents.builtin.mcp_tools"


class BuiltinBackend(Backend):
    """The `builtin` back end. It runs the agent loop in Reactor's own process."""

    writes_transcript = True

    def check_options(self, options: AgentOptions) -> None:
        if options.command is not None:
            raise InvalidInput("agent.command starts an ACP agent; add `backend: acp`, or remove it")
        if options.login:
            raise InvalidInput(f"agent.login: {NO_LOGIN}")

    def price_bound(self, options: AgentOptions, models: ModelDefaults) -> Price | None:
        try:
            return choose_model(options, models).price_bound()
        except Repairable:  # preflight names the fix
            return options.price

    async def preflight(self, options: AgentOptions, models: ModelDefaults, services: Services) -> str | None:
        try:
            find_endpoint(options, models, services)
        except Repairable as problem:
            return str(problem)
        return None

    async def preload(self, options: AgentOptions, models: ModelDefaults, services: Services) -> None:
        endpoint = find_endpoint(options, models, services)

        def load() -> None:
            from executor.agents.builtin.providers import load_sdk

            load_sdk(endpoint)

        await services.http.warm()
        await import_in_thread("executor.agents.builtin.agent_loop")
        await run_importing(load)
        if options.mcp:
            await import_in_thread(_MCP_MODULE)

    async def run(self, task: AgentTask) -> AgentAnswer | ApprovalNeeded:
        if not task.mcp:
            return await self._run_loop(task, {})
        await import_in_thread(_MCP_MODULE)
        from executor.agents.builtin.mcp_tools import open_mcp_tools

        async with open_mcp_tools(task) as tools:
            return await self._run_loop(task, tools)

    async def _run_loop(
        self, task: AgentTask, mcp_tools: Mapping[str, "type[AgentTool]"]
    ) -> AgentAnswer | ApprovalNeeded:
        endpoint = find_endpoint(task.options, task.models, task.services)
        small = DEFAULT_CONTEXT if endpoint.model.provider is Provider.OLLAMA else None
        project = await project_notes(SandboxedFiles(task), task.options.context or small)

        def prepare() -> "AgentLoop":
            from executor.agents.builtin.agent_loop import AgentLoop

            return AgentLoop(task, endpoint, mcp_tools, project)

        loop = await run_importing(prepare)
        return await loop.run()
