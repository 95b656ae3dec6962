"""How DSH is started: its command line, variables, folder and sandbox."""

import shlex
from pathlib import Path

from executor.agents.base import AgentTask
from executor.agents.external.confinement import agent_sandbox, gateway_past_proxy
from executor.agents.external.process import LaunchPlan
from executor.agents.external.state import StateFolders
from reactor_core.errors import Repairable

_HERE = Path(__file__).resolve().parent

# These two keep DSH from sending its session log and telemetry.
PRIVATE_ARGUMENTS = ("--patch", str(_HERE / "private.patch.yml"))
PRIVATE_VARIABLES = {"DSH_TELEMETRY_DISABLED": "1"}
MODEL_VARIABLES = ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL")
LOG_FOLDERS = ("sessions", "storages")


def find_runtime() -> Path:
    try:
        import zstandard  # noqa: F401 (it comes with the same extra)
        from deepseek_harness_runtime import bundled_runtime_path

        return Path(bundled_runtime_path()).resolve()
    except (ImportError, FileNotFoundError):
        raise Repairable(
            "DeepSeek Harness is not installed; in Reactor's clone, run: uv tool install '.[dsh]'"
        ) from None


def plan_launch(task: AgentTask, state: StateFolders, gateway_url: str, gateway_key: str) -> LaunchPlan:
    runtime = find_runtime()
    unattended = ("--patch", str(_HERE / "unattended.patch.yml"))
    granted = (
        f"export {name}={shlex.quote(value)}" for name, value in task.env.items() if name.isidentifier()
    )
    env = {
        **task.env,
        **PRIVATE_VARIABLES,
        **gateway_past_proxy(task),
        "DSH_HOME": str(state.home),
        "TMPDIR": str(state.temporary),
        "DEEPSEEK_BASE_URL": gateway_url,
        "DEEPSEEK_API_KEY": gateway_key,
        # DSH's own sandbox lets it read every file, and knows no agent.write. Reactor's takes its place.
        "DSH_PERMISSION_MODE": "danger-full-access",
        "BASH_ENV": str(_HERE / "granted.sh"),
        "REACTOR_GRANTED": "\n".join(granted),
    }
    hosts = [gateway_url.removeprefix("http://")]
    sandbox = agent_sandbox(task, state, hosts=hosts, read=(runtime.parent, _HERE))
    # Not started in the workspace, whose .env DSH would load, and refuse for a line such as EDITOR=vi.
    return LaunchPlan(
        name="DSH",
        argv=(str(runtime), "--profile", "sdk", *PRIVATE_ARGUMENTS, *unattended),
        cwd=state.home,
        env=env,
        sandbox=sandbox,
    )
