"""Has an action with `risk: high` wait for the owner, who is shown it as it is about to run."""

from executor.actions.base import Action
from executor.attempt.preview import preview_now
from executor.attempt.request_context import RequestContext
from executor.attempt.state import AttemptState
from executor.errors import Halt
from executor.outcome import Ending
from executor.spec.compiled_plan import digest_of
from executor.spec.work import NO_APPROVAL_IN_SETUP
from reactor_core.errors import Repairable
from reactor_core.parsing.json_text import dump


def require_approval(state: AttemptState, action: Action, position: str, context: RequestContext) -> None:
    """Halts the attempt, unless the owner has approved this very work for this attempt."""
    if position.startswith("setup"):  # It is in a workflow, or the rule would not have loaded.
        raise Repairable(NO_APPROVAL_IN_SETUP)
    if action.leaves_sandbox and state.request.plan.confined:
        raise Repairable('a rule that an agent defined cannot leave the sandbox; remove "sandbox: off"')
    work = preview_now(action, position, context)
    if error := work[0].get("error"):
        raise Repairable(error)
    # The path of a copy may differ when the attempt goes on.
    shown = [{name: value for name, value in entry.items() if name != "workspace"} for entry in work]
    question = digest_of(dump([state.request.attempt, shown]).decode())
    if not state.progress.is_approved(question):
        state.progress.ask(question)
        raise Halt(Ending.AWAITING_APPROVAL, asks=({"tool": f"{position} ({action.kind})", "work": work},))
