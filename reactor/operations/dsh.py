"""What the DSH plugin asks of the daemon, beside the tools."""

from reactor.engine.outbox import Receipt
from reactor.operations.base import Call, Role, operation
from reactor_core.event import Json


@operation("POST", "/api/dsh/receipts", Role.AGENT)
async def settle_letter(call: Call, session: str, id: str, receipt: Receipt) -> dict[str, Json]:
    """Records whether a prompt from `/api/dsh/letters` arrived in its conversation."""
    call.runtime.outbox.settle(session, id, receipt)
    return {}
