"""Starts an agent that Reactor sets up: its home, its gateway or login, and its sandbox."""

import shutil
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from executor.agents.acp.login import lend_login
from executor.agents.acp.profile import AGENTS_CHOICE, ModelAccess, OwnersLogin, Profile
from executor.agents.acp.session import run_session
from executor.agents.acp.withheld import uncommitted_secret_files
from executor.agents.base import AgentAnswer, AgentTask
from executor.agents.endpoint import ModelEndpoint, Provider
from executor.agents.external.confinement import agent_sandbox, gateway_past_proxy
from executor.agents.external.process import LaunchPlan, abortable
from executor.agents.external.state import state_folders, write_inside
from executor.agents.gateway import Api, open_gateway
from reactor_core.errors import Repairable
from reactor_core.trace import StepKind

# When its login fails, Gemini CLI waits for a person to type a code, and says nothing in the protocol.
_START_TIMEOUT = 180
_APIS = {
    Provider.ANTHROPIC: Api.MESSAGES,
    Provider.GEMINI: Api.GEMINI,
    Provider.OPENAI: Api.RESPONSES,
    None: Api.CHAT,
}


async def run_managed(task: AgentTask, profile: Profile, source: ModelEndpoint | OwnersLogin) -> AgentAnswer:
    argv = task.options.command or profile.command
    with abortable() as abort:
        async with AsyncExitStack() as stack:
            state = await stack.enter_async_context(state_folders(task))
            gateway, env, withheld = None, dict[str, str](), list[Path]()
            if isinstance(source, ModelEndpoint):
                provider, name = source.model.provider, source.model.name
                opening = open_gateway(task, source, abort, api=_APIS.get(provider, Api.CHAT))
                gateway = await stack.enter_async_context(opening)
                model = None if profile.provider and name == AGENTS_CHOICE else name
                access = ModelAccess(model=model, provider=provider, url=gateway.url, key=gateway.key)
                hosts: tuple[str, ...] = (gateway.url.removeprefix("http://"),)
                env = gateway_past_proxy(task)
            else:
                text = f"{profile.name} uses your login, so token and cost budgets are not a hard cap"
                task.trace(StepKind.GUARD, text)
                access = ModelAccess(model=source.model, logins=source.keys)
                hosts, env = source.hosts, source.env
                withheld = await uncommitted_secret_files(task)
            setup = profile.set_up(access)
            try:
                for file, text in setup.files.items():
                    write_inside(state.home, file, text)
                if isinstance(source, OwnersLogin):
                    await stack.enter_async_context(
                        lend_login(
                            task, source.file, keys=source.keys, home=state.home, name=profile.login.file
                        )
                    )
            except OSError as error:
                raise Repairable(f"{profile.name} cannot be set up ({error}); remove {state.home}") from error
            folders = dict.fromkeys((profile.home_variable, *setup.home_variables), str(state.home))
            sandbox = agent_sandbox(task, state, hosts=hosts, read=_installation(argv[0]))
            launch = LaunchPlan(
                name=profile.name,
                argv=argv,
                cwd=task.workspace,
                env={**setup.env, **task.env, **env, **folders, "TMPDIR": str(state.temporary)},
                sandbox=sandbox and replace(sandbox, withheld=withheld),
            )
            answer = await run_session(
                task, launch, sign_in=profile.login.advice, gateway=gateway, start_timeout=_START_TIMEOUT
            )
    return answer


def _installation(program: str) -> list[Path]:
    """The program's file, or all the npm packages around it, since it loads some of those."""
    if not (found := shutil.which(program)):
        return []
    real = Path(found).resolve()
    return [Path(found).absolute(), *[each for each in real.parents if each.name == "node_modules"][-1:]]
