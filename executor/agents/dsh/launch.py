"""How DSH is started: its command line, variables, folder and sandbox."""

import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import anyio
import anyio.to_thread

from executor.agents.base import AgentTask
from executor.agents.external.process import LaunchPlan
from reactor_core.errors import Repairable

_HERE = Path(__file__).resolve().parent

# These two keep DSH from sending its session log and telemetry.
PRIVATE_ARGUMENTS = ("--patch", str(_HERE / "private.patch.yml"))
PRIVATE_VARIABLES = {"DSH_TELEMETRY_DISABLED": "1"}
MODEL_VARIABLES = ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL")


def find_runtime() -> Path:
    try:
        from deepseek_harness_runtime import bundled_runtime_path

        return Path(bundled_runtime_path()).resolve()
    except (ImportError, FileNotFoundError):
        raise Repairable("DeepSeek Harness is not installed; run: pip install 'agent-reactor[dsh]'") from None


@asynccontextmanager
async def state_folder(task: AgentTask) -> AsyncIterator[Path]:
    """The folder for DSH_HOME. A named session keeps its folder. Any other run gets a temporary one."""
    if task.session is not None:
        folder = task.services.home / "dsh-sessions" / sha256(task.session.encode()).hexdigest()[:32]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield folder.resolve()
        return
    temporary = task.sandbox.temporary if task.sandbox else Path(tempfile.gettempdir())
    temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="dsh-", dir=temporary)).resolve()
    try:
        yield folder
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(lambda: shutil.rmtree(folder, ignore_errors=True))


def plan_launch(task: AgentTask, state: Path, gateway_url: str, gateway_key: str) -> LaunchPlan:
    runtime = find_runtime()
    unattended = ("--patch", str(_HERE / "unattended.patch.yml"))
    granted = (
        f"export {name}={shlex.quote(value)}" for name, value in task.env.items() if name.isidentifier()
    )
    env = {
        **task.env,
        **PRIVATE_VARIABLES,
        "DSH_HOME": str(state),
        "DEEPSEEK_BASE_URL": gateway_url,
        "DEEPSEEK_API_KEY": gateway_key,
        # DSH's own sandbox lets it read every file, and knows no agent.write. Reactor's takes its place.
        "DSH_PERMISSION_MODE": "danger-full-access",
        "BASH_ENV": str(_HERE / "granted.sh"),
        "REACTOR_GRANTED": "\n".join(granted),
    }
    sandbox = task.sandbox and replace(
        task.sandbox,
        network=True,
        read=(*task.sandbox.read, runtime.parent, _HERE),
        write=(*task.sandbox.write, *([] if task.session is None else [state])),
    )
    # Not started in the workspace, whose .env DSH would load, and refuse for a line such as EDITOR=vi.
    return LaunchPlan(
        name="DSH",
        argv=(str(runtime), "--profile", "sdk", *PRIVATE_ARGUMENTS, *unattended),
        cwd=state,
        env=env,
        sandbox=sandbox,
    )
