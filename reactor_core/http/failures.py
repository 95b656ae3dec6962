"""What a request that went wrong means for a retry, and for a bill."""

from reactor_core.errors import Failure, Repairable, Transient


class NeverConnected(Failure):
    """Nothing was sent, so the server did no work."""


class Unreachable(NeverConnected, Transient):
    pass


class TlsRefused(NeverConnected, Repairable):
    pass


def failure_for_status(status: int, message: str) -> Failure:
    return Transient(message) if status in (408, 429) or status >= 500 else Repairable(message)
