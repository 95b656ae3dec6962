"""What an agent's turn is given and kept from: its MCP servers, and the secrets in its workspace."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from anyio.to_thread import run_sync

from executor.agents.base import AgentTask
from executor.agents.mcp.launch import McpLaunch, McpLauncher
from executor.attempt.state import AttemptState
from executor.refusals import RefusalLog
from executor.spec.compiled_plan import CompiledPlan
from reactor_core.trace import StepKind

# Each one is searched for in all that the daemon records while the turn lasts.
_MAX_SECRETS = 1000


def plan_mcp_servers(compiled: CompiledPlan) -> tuple[McpLaunch, ...]:
    """Raises `Repairable` for a server that cannot be started safely."""
    plan, options = compiled.plan, compiled.plan.work.agent
    if not options.mcp:
        return ()
    own_home = compiled.services.private_folder(plan.rule, "homes")
    writable = [compiled.agent_folder, own_home, *map(compiled.path, options.write)]
    if plan.confined:  # The agent that defined the rule works there.
        writable.append(plan.base)
    launcher = McpLauncher(
        plan.rule,
        compiled.services,
        base=plan.base,
        writable=[folder.resolve() for folder in writable],
        scope={"env": compiled.env, "vars": compiled.vars},
    )
    return tuple(launcher.plan(name, keys) for name, keys in options.mcp.items())


@asynccontextmanager
async def with_access(task: AgentTask, state: AttemptState) -> AsyncIterator[AgentTask]:
    """Completes the task. Within the block, the secrets of the workspace are redacted."""
    environment = task.services.environment
    found = await run_sync(_workspace_secrets, state)
    secrets = [secret for each in found.values() for secret in each]
    if len(secrets) > _MAX_SECRETS:
        text = f"the workspace holds {len(secrets):,} secrets; only the first {_MAX_SECRETS:,} are redacted"
        state.tracer.step(StepKind.PREFLIGHT, text, False, {})
    sandbox = task.sandbox and replace(task.sandbox, on_refusal=RefusalLog(task.host.step, environment))
    with environment.hiding(secrets[:_MAX_SECRETS]):
        yield replace(
            task,
            prompt=environment.for_model.redact(task.prompt),
            sandbox=sandbox,
            mcp=plan_mcp_servers(state.compiled),
            secret_files=tuple(found),
        )


def _workspace_secrets(state: AttemptState) -> dict[Path, list[str]]:
    """By the path that the agent sees. A file that `agent.read` names is the agent's to read."""
    from executor.workspace.secret_files import find_secrets

    compiled, workspace = state.compiled, state.workspace
    granted = {compiled.path(each).resolve() for each in compiled.plan.work.agent.read}
    return {
        workspace.path / path: secrets
        for path, secrets in find_secrets(workspace.files, workspace.files_named).items()
        if (compiled.agent_folder / path).resolve() not in granted
    }
