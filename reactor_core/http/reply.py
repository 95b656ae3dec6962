"""A server's answer."""

from collections.abc import Awaitable, Callable

from reactor_core.http.retry_after import parse_retry_after
from reactor_core.media import media_of
from reactor_core.records import record

Listener = Callable[[bytes], Awaitable[None]]
"""Is given each piece of a 2xx reply's body as it arrives."""


@record
class Reply:
    """A complete HTTP response, of any status. `elapsed` is in seconds."""

    status: int
    headers: dict[str, str]
    """With lower-case names. Several `set-cookie` headers are the lines of one value."""
    body: bytes
    elapsed: float
    redirected_to: str | None = None
    """The URL that gave this reply, if it is not the one that was asked for."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return media_of(self.headers.get("content-type", "")).decode(self.body)

    def retry_after(self, now: float) -> float | None:
        """The seconds that the server asks to be left alone, if it says."""
        return parse_retry_after(self.headers, now)
