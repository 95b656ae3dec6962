"""The failures of a request. Their types say whether to retry, and whether the server may charge for it."""

import time
from collections.abc import Mapping

from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http.retry_after import parse_retry_after


class NeverConnected(Failure):
    """Nothing was sent, so the server did no work."""


class ConnectFailed(NeverConnected, Transient):
    """The host could not be found, or did not accept a connection."""


class TlsRefused(NeverConnected, Repairable):
    """No trusted TLS connection could be made."""


def failure_for_status(status: int, message: str, headers: Mapping[str, str] | None = None) -> Failure:
    """With the reply's `headers`, in lower case, the failure says how long the server asks to wait."""
    retry_after = parse_retry_after(headers, time.time()) if headers else None
    # GitHub answers 403 when a rate limit is reached.
    if status in (408, 429) or status >= 500 or (status == 403 and retry_after is not None):
        return Transient(message, retry_after=retry_after)
    return Repairable(message)
