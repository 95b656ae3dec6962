"""The back end of an ACP agent that Reactor sets up by itself, from a `Profile`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from executor.agents.acp.backend import library_problem, program_problem
from executor.agents.acp.login import read_login
from executor.agents.acp.profile import AGENTS_CHOICE, OwnersLogin, Profile
from executor.agents.base import AgentAnswer, AgentTask, Backend
from executor.agents.endpoint import (
    MissingSetting,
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

_UNSUPPORTED_KEYS = {
    "approve": "it cannot be made to wait before every call; use `review: true`, or the built-in agent"
}
_GATEWAY_KEYS = ("price", "max_output")
_MAX_OUTPUT = 32_000  # These agents think at length, and thinking counts.
_HIGHEST_PRICE = Price(input=30, output=150)


class ManagedBackend(Backend):
    """With an API key, the agent talks through the gateway. Without one, it uses the owner's login."""

    profile: ClassVar[Profile]

    def check_options(self, options: AgentOptions) -> None:
        reject_unsupported_keys(options, _UNSUPPORTED_KEYS, has_login=True)
        if options.command is not None and not "".join(options.command[:1]).strip():
            raise InvalidInput("agent.command is empty; remove it")
        if options.login and (problem := _needs_gateway(options)):
            raise InvalidInput(problem)
        self._with_full_model_name(options)
        if provider := self.profile.provider:
            for name in (f"{provider.name}_API_KEY", self.profile.home_variable):
                if name in options.env:
                    raise InvalidInput(f"set {name} for the daemon, not in agent.env")

    def price_bound(self, options: AgentOptions, models: ModelDefaults) -> Price | None:
        """The gateway prices each request by the model that it names."""
        try:
            model = choose_model(self._with_full_model_name(options), self._defaults(models))
        except Repairable:
            return _HIGHEST_PRICE
        return model.price_bound() or (_HIGHEST_PRICE if options.login or self.profile.provider else None)

    async def preflight(self, options: AgentOptions, models: ModelDefaults, services: Services) -> str | None:
        profile = self.profile
        problems = [library_problem(), await network_problem(profile.name, options, services)]
        if options.command:
            problems.append(program_problem(options))
        elif not shutil.which(profile.command[0]):
            problems.append(f"{profile.command[0]} is not installed; run: npm install -g {profile.package}")
        try:
            self._find_access(options, models, services)
        except Repairable as problem:
            problems.append(str(problem))
        return "; ".join(filter(None, problems)) or None

    async def preload(self, options: AgentOptions, models: ModelDefaults, services: Services) -> None:
        await services.http.warm()
        await import_in_thread("executor.agents.acp.managed_run")

    async def run(self, task: AgentTask) -> AgentAnswer:
        access = self._find_access(task.options, task.models, task.services)
        if "max_output" not in task.options.model_fields_set:
            task = replace(task, options=task.options.model_copy(update={"max_output": _MAX_OUTPUT}))
        await self.preload(task.options, task.models, task.services)
        from executor.agents.acp.managed_run import run_managed

        return await run_managed(task, self.profile, access)

    def _find_access(
        self, options: AgentOptions, models: ModelDefaults, services: Services
    ) -> ModelEndpoint | OwnersLogin:
        """Raises `Repairable` with what to set or sign in to. A wrong key never leads to the login."""
        no_key = None
        if not options.login:
            try:
                return self._find_endpoint(options, models, services)
            except MissingSetting as problem:
                no_key = problem
        if login := self._find_login(options, services):
            if needs_key := _needs_gateway(options):
                raise Repairable(needs_key)
            return login
        name, provider, advice = self.profile.name, self.profile.provider, self.profile.login.advice
        if no_key is None:
            raise Repairable(f"{name} is not signed in; {advice}")
        if provider is None:
            raise Repairable(f"{name} is not signed in; {advice}. Or, for an API key: {no_key}")
        line = f"add the line {provider.name}_API_KEY=... to {services.home / '.env'}"
        raise Repairable(f"{name} needs an API key or a login; {line}, or {advice}")

    def _find_endpoint(
        self, options: AgentOptions, models: ModelDefaults, services: Services
    ) -> ModelEndpoint:
        options, models = self._with_full_model_name(options), self._defaults(models)
        written = options.model or models.model or ""
        if not written or not (":" in written or models.url):
            raise MissingSetting("set agent.model or REACTOR_MODEL to provider:name")
        endpoint = find_endpoint(options, models, services, needs_sdk=False)
        if endpoint.model.provider is Provider.BEDROCK:
            raise Repairable(f"{self.profile.name} cannot use Bedrock through Reactor; choose another model")
        return endpoint

    def _find_login(self, options: AgentOptions, services: Services) -> OwnersLogin | None:
        profile, login, environment = self.profile, self.profile.login, services.environment
        model, hosts = (options.model or "").strip(), login.hosts
        if profile.provider:
            model = model.removeprefix(f"{profile.provider}:")
        elif model:  # opencode writes provider/name, and gets the login of that provider alone.
            prefix, colon, name = model.partition(":")
            if colon and "/" not in prefix:
                model = f"{'google' if prefix == Provider.GEMINI else prefix}/{name}"
            wanted = model.partition("/")[0]
            hosts = {wanted: hosts.get(wanted, ())}
        home = Path(environment.peek(profile.home_variable) or Path.home() / profile.usual_home).expanduser()
        token = environment.get(login.variable) if login.variable else None
        content = read_login(home / login.file)
        if not (found := [key for key in hosts if token or content.get(key)]):
            return None
        return OwnersLogin(
            model=model or None,
            file=home / login.file,
            keys=() if token else (*found, *login.other_keys),
            hosts=tuple(host for key in found for host in hosts[key]),
            env={login.variable: token} if login.variable and token else {},
        )

    def _defaults(self, models: ModelDefaults) -> ModelDefaults:
        """REACTOR_MODEL applies only to an agent that can use any provider."""
        return ModelDefaults() if self.profile.provider else models

    def _with_full_model_name(self, options: AgentOptions) -> AgentOptions:
        if (provider := self.profile.provider) is None:
            return options
        return with_provider(options, provider, agent=self.profile.name, default=AGENTS_CHOICE)


def _needs_gateway(options: AgentOptions) -> str | None:
    key = next((key for key in _GATEWAY_KEYS if key in options.model_fields_set), None)
    return key and f"agent.{key} needs an API key, since Reactor does not see a login's requests; remove it"
