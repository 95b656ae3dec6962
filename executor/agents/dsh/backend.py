"""Runs a task in DSH, whose model requests all pass through a gateway of the run's own."""

from dataclasses import replace

from executor.agents.base import AgentAnswer, AgentTask, Backend
from executor.agents.dsh.launch import MODEL_VARIABLES, find_runtime
from executor.agents.endpoint import (
    DEFAULT_URLS,
    ModelEndpoint,
    Provider,
    choose_model,
    find_endpoint,
    with_provider,
)
from executor.agents.external.confinement import network_problem
from executor.agents.imports import import_in_thread
from executor.agents.options import AgentOptions, ModelDefaults, reject_unsupported_keys
from executor.spend import Price
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.services import Services

DEFAULT_MODEL = "deepseek-flash"

_UNSUPPORTED_KEYS = {
    "approve": "DSH cannot pause before a call; use `risk: high`, or the built-in agent",
    "command": "that starts an ACP agent; remove the key, or use `backend: acp`",
}


class DshBackend(Backend):
    """The `dsh` back end. It starts one DSH process and one gateway for each task."""

    def check_options(self, options: AgentOptions) -> None:
        reject_unsupported_keys(options, _UNSUPPORTED_KEYS)
        _with_full_model_name(options)
        for name in MODEL_VARIABLES:
            if name in options.env:
                raise InvalidInput(
                    f"DSH gets {name} from the gateway; set it for the daemon, not in agent.env"
                )

    def price_bound(self, options: AgentOptions, models: ModelDefaults) -> Price | None:
        return choose_model(_with_full_model_name(options), ModelDefaults()).price_bound()

    async def preflight(self, options: AgentOptions, models: ModelDefaults, services: Services) -> str | None:
        try:
            find_runtime()
            messages_endpoint(options, services)
        except Repairable as problem:
            return str(problem)
        return await network_problem("DSH", options, services)

    async def preload(self, options: AgentOptions, models: ModelDefaults, services: Services) -> None:
        await services.http.warm()
        await import_in_thread("executor.agents.dsh.session")

    async def run(self, task: AgentTask) -> AgentAnswer:
        endpoint = messages_endpoint(task.options, task.services)
        await self.preload(task.options, task.models, task.services)
        from executor.agents.dsh.session import run_session

        return await run_session(task, endpoint)


def messages_endpoint(options: AgentOptions, services: Services) -> ModelEndpoint:
    """Where the gateway forwards to. The REACTOR_MODEL settings do not apply to DSH."""
    endpoint = find_endpoint(_with_full_model_name(options), ModelDefaults(), services)
    if endpoint.url.removesuffix("/v1") == DEFAULT_URLS[Provider.DEEPSEEK]:
        return replace(endpoint, url=f"{DEFAULT_URLS[Provider.DEEPSEEK]}/anthropic")
    return endpoint


def _with_full_model_name(options: AgentOptions) -> AgentOptions:
    return with_provider(
        options, Provider.DEEPSEEK, agent="DSH", default=DEFAULT_MODEL, example=DEFAULT_MODEL
    )
