import os

import pytest

from executor.agents.endpoint import Provider
from executor.agents.options import ModelDefaults
from executor.attempt.executor import Executor
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.bench import Bench
from tests.support.model import ScriptedModel, say

MODELS = {
    "deepseek": "deepseek:deepseek-flash",
    "openai": "openai:gpt-4.1",
    "openai-responses": "openai:gpt-5.6",
    "anthropic": "anthropic:claude-sonnet-4-6",
    "ollama": "ollama:qwen3:8b",
}


class AgentBench(Bench):
    """Goals through the real executor, against a scripted model."""

    def __init__(self, root, model):
        super().__init__(root)
        self.model = model
        self.sandbox = "off"
        self.use_model(model)

    def use_defaults(self, *settings, **named):
        self.executor = Executor(self.services, ModelDefaults(*settings, **named))

    async def restart(self):
        await self.services.close()
        self.services = Services(self.services.home, Limits())
        self.use_model(self.model)

    def use_provider(self, kind, name=None):
        if kind == "compatible":
            self.use_defaults(name or "qwen3:8b", self.model.url)
            return
        self.model.ollama_context = 262_144 if kind == "ollama" else None
        prefix = kind.partition("-")[0].upper()
        url = self.model.origin if kind == "anthropic" else self.model.url
        self.set_env(**{f"{prefix}_API_KEY": f"key-of-{prefix}", f"{prefix}_BASE_URL": url})
        self.use_defaults(name or MODELS[kind])

    def goal(self, *script, agent=(), **keys):
        if script:
            self.model.script = list(script)
        if "actions" not in keys:
            keys.setdefault("goal", "Do the work.")
        return self.request(agent={"sandbox": self.sandbox, "retry_for": 0, **dict(agent)}, **keys)

    async def run_goal(self, *script, **keys):
        return await self.execute(self.goal(*script, **keys))

    async def results(self, *calls, **keys):
        """What the model hears back from these calls."""
        outcome = await self.run_goal(sum(calls[1:], calls[0]), say("done"), **keys)
        assert outcome.ending == "succeeded", outcome.message
        return self.model.requests[-1].tool_results


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    # The developer's own settings would win over the home's .env, and lead to a real provider.
    for name in list(os.environ):
        if name.startswith((*(f"{each.name}_" for each in Provider), "AWS_", "GOOGLE_")):
            monkeypatch.delenv(name)
    with ScriptedModel() as model:
        bench = AgentBench(tmp_path, model)
        yield bench
        await bench.services.close()


@pytest.fixture(params=["compatible", *MODELS])
def provider(request, bench):
    """Every way to a model."""
    bench.use_provider(request.param)
    return request.param


@pytest.fixture(params=["compatible", "openai-responses", "anthropic"])
def protocol(request, bench):
    """One way to a model for each protocol."""
    bench.use_provider(request.param)
    return request.param


async def _use_sandbox(bench, kind, monkeypatch):
    if kind != "off":
        monkeypatch.setenv("REACTOR_SANDBOX", kind)
        if await bench.services.processes.sandbox_kind() is None:
            pytest.skip(f"{kind} does not work on this machine")
        bench.sandbox = "on"
    return bench


@pytest.fixture(params=["bubblewrap", "landlock"])
async def sandboxed(request, bench, monkeypatch):
    return await _use_sandbox(bench, request.param, monkeypatch)


@pytest.fixture(params=["bubblewrap", "landlock", "off"])
async def any_sandbox(request, bench, monkeypatch):
    return await _use_sandbox(bench, request.param, monkeypatch)
