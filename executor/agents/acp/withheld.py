"""The files that an ACP agent may not read. Reactor does not see its requests, so it cannot redact them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from executor.agents.acp.own_files import own_logins
from executor.agents.base import AgentTask
from reactor_core.errors import Failure
from reactor_core.sandbox import host

# It holds the settings of the resolver, and the services of the desktop.
_ALWAYS_OPEN = Path("/run")
_GIT_TIMEOUT = 60


async def withheld_paths(task: AgentTask, programs: Sequence[str]) -> list[Path]:
    """The owner's credentials, but for the login of these programs, and the workspace's secret files."""
    own = own_logins(programs)
    credentials = [path for path in host.credentials() if path not in own and path != _ALWAYS_OPEN]
    # Landlock does not govern sockets, and would only close the folder around this one.
    if (ssh_agent := withheld_ssh_agent(task)) and await task.services.processes.can_mount():
        credentials.append(Path(ssh_agent))
    return credentials + await uncommitted_secret_files(task)


def withheld_ssh_agent(task: AgentTask) -> str | None:
    """The socket through which the owner's SSH keys can be used, unless the rule grants those."""
    if task.sandbox is None or Path.home() / ".ssh" in (*task.sandbox.read, *task.sandbox.write):
        return None
    return os.environ.get("SSH_AUTH_SOCK")


async def uncommitted_secret_files(task: AgentTask) -> list[Path]:
    """Git could show a committed file anyway, and would take a hidden one for a changed one."""
    files = {str(path.relative_to(task.workspace)): path for path in task.secret_files}
    files.pop(".git/config", None)
    if files:
        with suppress(Failure):
            argv = ["git", "--literal-pathspecs", "ls-files", "-z", "--", *files]
            run = task.services.processes.run
            tracked = await run(argv, cwd=task.workspace, timeout=_GIT_TIMEOUT, sandbox=task.sandbox)
            for name in os.fsdecode(tracked.stdout).split("\0"):
                files.pop(name, None)
    return list(files.values())
