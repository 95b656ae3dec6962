"""Runs a task in the agent that `agent.command` starts."""

import re
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePath

from anyio.to_thread import run_sync

from executor.agents.acp.own_files import own_state, programs_of
from executor.agents.acp.withheld import withheld_paths, withheld_ssh_agent
from executor.agents.base import AgentAnswer, AgentTask, Backend
from executor.agents.dsh.launch import MODEL_VARIABLES, PRIVATE_ARGUMENTS, PRIVATE_VARIABLES
from executor.agents.external.process import LaunchPlan
from executor.agents.imports import import_in_thread
from executor.agents.options import AgentOptions, ModelDefaults, reject_unsupported_keys
from reactor_core.errors import Failure, InvalidInput, Repairable
from reactor_core.services import Services

_UNMETERED = "Reactor does not see its model requests; remove the key, or use the built-in agent or `dsh`"
_SIGN_IN = (
    "sign in to the agent once by hand, or give its key in agent.env. "
    "If its login is among your hidden credentials, name that path in agent.read"
)
_WRITE_REFUSED = re.compile(r"[Rr]ead-only file system|EACCES|os error 13|Errno 13")
_ALLOW_WRITE = "if the agent must write there, create that folder and name it in agent.write"
_UNSUPPORTED_KEYS = {
    "approve": "the agent decides what to ask, and every request of its becomes an approval; remove the key",
    "model": "choose the model in the agent's own settings, or in agent.command",
    "price": _UNMETERED,
    "max_output": _UNMETERED,
}


class AcpBackend(Backend):
    """The `acp` back end. Reactor cannot meter this agent, which may also read most of the owner's files."""

    meters_spend = False
    stays_confined = False

    def check_options(self, options: AgentOptions) -> None:
        reject_unsupported_keys(options, _UNSUPPORTED_KEYS)
        if "network" in options.model_fields_set and options.network is not True:
            raise InvalidInput(
                'the "acp" back end cannot honour agent.network: it can reach the services of your desktop, '
                "and through them any host; remove the key, or use the built-in agent or `dsh`"
            )
        if not options.command or not options.command[0].strip():
            raise InvalidInput("`backend: acp` needs agent.command, such as [dsh, --profile, acp]")

    async def preflight(self, options: AgentOptions, models: ModelDefaults, services: Services) -> str | None:
        return library_problem() or program_problem(options)

    async def preload(self, options: AgentOptions, models: ModelDefaults, services: Services) -> None:
        await import_in_thread("executor.agents.acp.session")

    async def run(self, task: AgentTask) -> AgentAnswer:
        await self.preload(task.options, task.models, task.services)
        from executor.agents.acp.session import run_session

        try:
            return await run_session(task, await _plan_launch(task), sign_in=_SIGN_IN)
        except Failure as failure:
            if task.sandbox and _WRITE_REFUSED.search(str(failure)):
                raise Repairable(f"{failure}; {_ALLOW_WRITE}") from failure
            raise


def library_problem() -> str | None:
    if find_spec("acp") is None:
        return "the ACP library is not installed; in Reactor's clone, run: uv tool install '.[acp]'"
    return None


def program_problem(options: AgentOptions) -> str | None:
    for program in (options.command or ())[:1]:
        found_later = "PATH" in options.env or ("/" in program and not program.startswith("/"))
        if not found_later and not shutil.which(program):
            return f'agent.command: there is no program "{program}"; install it, or give its full path'
    return None


async def _plan_launch(task: AgentTask) -> LaunchPlan:
    argv, env = task.options.command or (), {**task.env, **PRIVATE_VARIABLES}
    if "dsh" in (programs := programs_of(argv)):
        argv, env = (*argv, *PRIVATE_ARGUMENTS), _dsh_settings(task.services) | env
    if withheld_ssh_agent(task):
        env = {"SSH_AUTH_SOCK": ""} | env
    # The agent needs its own login and settings, which a tight sandbox would hide.
    if sandbox := task.sandbox:
        state, withheld = await run_sync(own_state, programs, env), await withheld_paths(task, programs)
        sandbox = replace(sandbox, loose=True, network=True, state=state, withheld=withheld)
    return LaunchPlan(name=PurePath(argv[0]).name, argv=argv, cwd=task.workspace, env=env, sandbox=sandbox)


def _dsh_settings(services: Services) -> dict[str, str]:
    given = {name: services.environment.peek(name) for name in (*MODEL_VARIABLES, "DSH_HOME")}
    return {"DSH_HOME": str(Path.home() / ".dsh")} | {name: value for name, value in given.items() if value}
