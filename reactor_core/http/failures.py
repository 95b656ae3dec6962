"""The failures of a request. Their types say whether to retry, and whether the server may charge for it."""

from reactor_core.errors import Failure, Repairable, Transient


class NeverConnected(Failure):
    """Nothing was sent, so the server did no work."""


class ConnectFailed(NeverConnected, Transient):
    """The host could not be found, or did not accept a connection."""


class TlsRefused(NeverConnected, Repairable):
    """No trusted TLS connection could be made."""


def failure_for_status(status: int, message: str) -> Failure:
    return Transient(message) if status in (408, 429) or status >= 500 else Repairable(message)
