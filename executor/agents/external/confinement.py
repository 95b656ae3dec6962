"""Reactor's sandbox around an external agent, which must still reach its model and its own files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from executor.agents.base import AgentTask
from executor.agents.external.state import StateFolders
from executor.agents.options import AgentOptions
from reactor_core.child_variables import basic_variables
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services


def agent_sandbox(
    task: AgentTask, state: StateFolders, *, hosts: Iterable[str], read: Iterable[Path]
) -> Sandbox | None:
    """The task's sandbox, with the hosts of the agent's model and the folders of its program."""
    sandbox = task.sandbox
    return sandbox and replace(
        sandbox,
        network=True if sandbox.network is True else (*(sandbox.network or ()), *hosts),
        read=(*sandbox.read, *read),
        write=(*sandbox.write, *([] if task.session is None else [state.home])),
    )


def gateway_past_proxy(task: AgentTask) -> dict[str, str]:
    """The variables that keep requests to the gateway from going to the owner's proxy."""
    variables = basic_variables() | task.env
    listed = variables.get("no_proxy") or variables.get("NO_PROXY")
    if listed != "*":
        listed = ",".join(filter(None, (listed, "127.0.0.1")))
    return dict.fromkeys(("no_proxy", "NO_PROXY"), listed)


async def network_problem(name: str, options: AgentOptions, services: Services) -> str | None:
    needs_own_network = options.sandbox == "on" and options.network is not True
    if needs_own_network and await services.processes.sandbox_kind() in ("landlock", "seatbelt"):
        return (
            f"only bubblewrap can let {name} reach its model and keep it from other hosts; "
            "install bubblewrap, or set agent.network: true"
        )
    return None
