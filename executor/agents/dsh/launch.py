"""How DSH is started: its command line, variables, folder and sandbox."""

import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import anyio
import anyio.to_thread

from executor.agents.base import AgentTask
from executor.agents.dsh.stored_log import redact_session
from executor.agents.external.process import LaunchPlan
from reactor_core.errors import Repairable
from reactor_core.network import Network

_HERE = Path(__file__).resolve().parent

# These two keep DSH from sending its session log and telemetry.
PRIVATE_ARGUMENTS = ("--patch", str(_HERE / "private.patch.yml"))
PRIVATE_VARIABLES = {"DSH_TELEMETRY_DISABLED": "1"}
MODEL_VARIABLES = ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL")


@dataclass(frozen=True, slots=True)
class StateFolders:
    """Where DSH keeps its files."""

    home: Path
    temporary: Path
    """It takes the whole output of long commands, and lasts for one turn."""


def find_runtime() -> Path:
    try:
        import zstandard  # noqa: F401 (it comes with the same extra)
        from deepseek_harness_runtime import bundled_runtime_path

        return Path(bundled_runtime_path()).resolve()
    except (ImportError, FileNotFoundError):
        raise Repairable("DeepSeek Harness is not installed; run: pip install 'agent-reactor[dsh]'") from None


@asynccontextmanager
async def state_folder(task: AgentTask) -> AsyncIterator[StateFolders]:
    """A named session keeps its home, without secrets. All else is removed when the block ends."""
    temporary = task.sandbox.temporary if task.sandbox else Path(tempfile.gettempdir())
    temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="dsh-", dir=temporary)).resolve()
    home = folder / "home"
    if task.session is not None:
        home = task.services.home / "dsh-sessions" / sha256(task.session.encode()).hexdigest()[:32]
    home.mkdir(mode=0o700, parents=True, exist_ok=True)

    def clean_up() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if task.session is not None:
            redact_session(home, task.services.environment)

    try:
        yield StateFolders(home.resolve(), folder)
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(clean_up)


def plan_launch(task: AgentTask, state: StateFolders, gateway_url: str, gateway_key: str) -> LaunchPlan:
    runtime = find_runtime()
    unattended = ("--patch", str(_HERE / "unattended.patch.yml"))
    granted = (
        f"export {name}={shlex.quote(value)}" for name, value in task.env.items() if name.isidentifier()
    )
    env = {
        **task.env,
        **PRIVATE_VARIABLES,
        "DSH_HOME": str(state.home),
        "TMPDIR": str(state.temporary),
        "DEEPSEEK_BASE_URL": gateway_url,
        "DEEPSEEK_API_KEY": gateway_key,
        # DSH's own sandbox lets it read every file, and knows no agent.write. Reactor's takes its place.
        "DSH_PERMISSION_MODE": "danger-full-access",
        "BASH_ENV": str(_HERE / "granted.sh"),
        "REACTOR_GRANTED": "\n".join(granted),
    }
    sandbox = task.sandbox and replace(
        task.sandbox,
        network=_with_gateway(task.sandbox.network, gateway_url),
        read=(*task.sandbox.read, runtime.parent, _HERE),
        write=(*task.sandbox.write, *([] if task.session is None else [state.home])),
    )
    # Not started in the workspace, whose .env DSH would load, and refuse for a line such as EDITOR=vi.
    return LaunchPlan(
        name="DSH",
        argv=(str(runtime), "--profile", "sdk", *PRIVATE_ARGUMENTS, *unattended),
        cwd=state.home,
        env=env,
        sandbox=sandbox,
    )


def _with_gateway(network: Network, gateway_url: str) -> Network:
    return True if network is True else (*(network or ()), gateway_url.removeprefix("http://"))
