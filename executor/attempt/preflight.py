"""What must be in place before work starts. Each problem names its fix."""

import os
import shutil
import socket
from dataclasses import replace
from functools import partial

import anyio

from executor.agents.base import BACKENDS
from executor.agents.options import ModelDefaults
from executor.attempt.agent_access import plan_mcp_servers
from executor.shared_keys import CommandKeys
from executor.spec.compiled_plan import CompiledPlan, PreflightNeeds
from executor.spec.requires import host_and_port
from reactor_core.errors import ReactorError
from reactor_core.network.policy import HostPolicy
from reactor_core.sandbox import Sandbox
from reactor_core.templates import render_text
from reactor_core.templates.values import unset_var
from reactor_core.timeouts import Timeout

_CONNECT_TIMEOUT = 5


class Preflight:
    """Finds what stands in the way of a plan, before any work is done."""

    def __init__(self, compiled: CompiledPlan, models: ModelDefaults) -> None:
        self._compiled = compiled
        self._models = models
        self._services = compiled.services
        self._work = compiled.plan.work

    async def problems(
        self, needs: PreflightNeeds, *, requires: bool, files: bool = True, network: bool = True
    ) -> list[str]:
        problems = [self._unset(name) for name in needs.env if self._services.environment.peek(name) is None]
        known = self._compiled.vars
        problems += [unset_var(name, known) for name in needs.vars if name not in known]
        if needs.workspace and (problem := self._workspace_problem()):
            problems.append(problem)
        elif needs.sandbox:
            problems += await self._sandbox_problems() or await self._host_list_problems()
        if needs.workspace and self._work.clones and not problems:
            problems += self._clone_problems()
        elif needs.agent and self._work.review and shutil.which("git") is None:
            problems.append('the program "git" was not found; install it, since a review needs a diff')
        if needs.agent and (problem := await self._backend_problem()):
            problems.append(problem)
        if needs.agent and not problems:
            problems += self._mcp_problems()
        if requires:
            sandbox = self._compiled.workspace.command_sandbox() if needs.sandbox else None
            problems += self._program_problems(sandbox)
            if network:
                problems += await self._network_problems(sandbox)
            if files:
                problems += self._file_problems()
        return problems

    async def agent_problems(self) -> list[str]:
        return await self.problems(
            PreflightNeeds(workspace=True, agent=True, sandbox=True, env=()), requires=False
        )

    async def _backend_problem(self) -> str | None:
        options = self._work.agent
        backend = BACKENDS[options.backend]()
        if self._compiled.plan.confined and not backend.stays_confined:
            return (
                f'an agent defined this rule, and the "{options.backend}" back end is not confined; '
                "use another agent.backend, or have the owner define the rule"
            )
        return await backend.preflight(options, self._models, self._services)

    def _mcp_problems(self) -> list[str]:
        try:
            plan_mcp_servers(self._compiled)
        except ReactorError as error:
            return [str(error)]
        return []

    def _unset(self, name: str) -> str:
        return f"env.{name} is not set; add the line {name}=... to {self._services.home / '.env'}"

    def _workspace_problem(self) -> str | None:
        folder = self._compiled.workspace.path
        if self._work.clones:
            return None
        if self._compiled.plan.workspace is None:
            folder.mkdir(parents=True, exist_ok=True)
        elif not folder.is_dir():
            state = "is not a folder" if folder.exists() else "does not exist"
            return f'the workspace {folder} {state}; create that folder, or change "workspace"'
        return None

    async def _sandbox_problems(self) -> list[str]:
        compiled, folder = self._compiled, self._compiled.agent_folder
        if self._work.in_place and compiled.has_own_workspace:
            from executor.workspace.repository import Repository

            repository = Repository.at(folder)
            sandbox = compiled.sandbox_for(folder)
            if sandbox and repository:
                sandbox = replace(sandbox, read_only=(*sandbox.read_only, *repository.scripts()))
        elif not compiled.has_own_workspace:
            sandbox = compiled.workspace.agent_sandbox()
        elif compiled.plan.confined and not self._work.clones and folder.resolve() != folder:
            return [f"{folder} has become a symlink; restore it, or define the rule again"]
        else:
            root = self._services.home / "copies" / "preflight" / "root"
            sandbox = compiled.copy_sandbox(root, [folder.resolve()], mounted=await compiled.mounts_copy())
            if sandbox is None and (marker := next(folder.glob("*/pyvenv.cfg"), None)):
                return [
                    f"with agent.sandbox: off, the copy of {folder} has another path, so its virtual "
                    f"environment {marker.parent.name} would test the original's files; "
                    "turn the sandbox on, or set workspace: {path: ..., in_place: true}"
                ]
        problem = sandbox and await self._services.processes.sandbox_problem(sandbox)
        return [problem] if problem else []

    async def _host_list_problems(self) -> list[str]:
        """Finds a command whose list of hosts cannot be enforced, before the agent has spent anything."""
        parts = (*self._work.all_actions(), *self._work.verify)
        if any(isinstance(part, CommandKeys) and isinstance(part.network, tuple) for part in parts):
            if self._work.agent.sandbox == "off" and not self._compiled.plan.confined:
                return ["a command's list of hosts needs the sandbox; remove it, or `agent.sandbox: off`"]
            if not await self._services.processes.can_mount():
                return ["only bubblewrap can hold a command to a list of hosts; install it, or write true"]
        return []

    def _clone_problems(self) -> list[str]:
        """Finds a pull request that could not be opened, before the agent has spent anything."""
        from executor.workspace.delivery import forge_of
        from executor.workspace.mirror import Mirror

        if shutil.which("git") is None:
            return ['the program "git" was not found; install it, since workspace.repo needs it']
        workspace, publish = self._work.workspace, self._work.publish
        if workspace and workspace.repo and publish and publish.pull_request:
            render = partial(render_text, scope={"env": self._compiled.env, "vars": self._compiled.vars})
            try:
                mirror = Mirror(render(workspace.repo), self._compiled.plan.base, self._services)
                forge_of(mirror, publish.pull_request, render)
            except ReactorError as error:
                return [str(error)]
        return []

    def _program_problems(self, sandbox: Sandbox | None) -> list[str]:
        problems = []
        for program in self._work.requires.programs:
            found = shutil.which(self._compiled.path(program) if os.sep in program else program)
            if found is None:
                problems.append(
                    f'the program "{program}" was not found; install it, or add its folder to PATH'
                )
            elif sandbox and not sandbox.allows(place := self._compiled.path(found), write=False):
                problems.append(f'the sandbox hides "{program}"; add {place.resolve().parent} to agent.read')
        return problems

    def _file_problems(self) -> list[str]:
        paths = map(self._compiled.path, self._work.requires.files)
        return [
            f"{path} does not exist; create it, or change requires.files"
            for path in paths
            if not path.exists()
        ]

    async def _network_problems(self, sandbox: Sandbox | None) -> list[str]:
        network = self._work.requires.network
        if not network:
            return []
        if sandbox and not sandbox.network:
            return ["the rule requires the network, and its sandbox has none; set agent.network: true"]
        for address in network if sandbox and isinstance(network, tuple) else ():
            if sandbox and not HostPolicy(sandbox.network).lists(*host_and_port(address)):
                return [
                    f"the rule requires {address}, which its sandbox cannot reach; add it to agent.network"
                ]
        if network is True:
            online = await anyio.to_thread.run_sync(_is_online)
            return [] if online else ["this machine has no network; connect it, or remove requires.network"]
        return [problem for address in network if (problem := await _unreachable(*host_and_port(address)))]


def _is_online() -> bool:
    """An interface is up and has an address that leads off this machine. Nothing is sent."""
    from ipaddress import ip_address

    import psutil

    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = (
        ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family in (socket.AF_INET, socket.AF_INET6)
    )
    return any(not (address.is_loopback or address.is_link_local) for address in addresses)


async def _unreachable(host: str, port: int) -> str | None:
    try:
        async with Timeout(_CONNECT_TIMEOUT):
            await (await anyio.connect_tcp(host, port)).aclose()
    except OSError as error:
        reason = str(error.__cause__ or error) or f"no answer in {_CONNECT_TIMEOUT}s"
        return (
            f"{host}:{port} cannot be reached ({reason}); restore the connection, or change requires.network"
        )
    return None
