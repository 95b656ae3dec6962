"""How a poll spares its server: it asks only for changes, and waits as long as it is told to."""

import re

from reactor_core.http import Reply
from reactor_core.http.retry_after import parse_http_date

_SECONDS = re.compile(r"\s*[0-9]{1,9}\s*")


def conditional_headers(reply: Reply) -> dict[str, str]:
    """The headers with which the next request gets 304 if nothing has changed since this reply."""
    headers = {"if-none-match": reply.headers.get("etag", "")}
    if (modified := parse_http_date(reply.headers.get("last-modified", ""))) is not None:
        # These dates have whole seconds, so a second change in the second of the reply would never be seen.
        sent = parse_http_date(reply.headers.get("date", ""))
        if sent is None or modified < sent:
            headers["if-modified-since"] = reply.headers["last-modified"]
    return {
        name: value for name, value in headers.items() if value and value.isascii() and value.isprintable()
    }


def requested_wait(reply: Reply, now: float) -> float:
    """The seconds that the server wants before the next request, or 0."""
    interval = _SECONDS.fullmatch(reply.headers.get("x-poll-interval", ""))
    return max(reply.retry_after(now) or 0, int(interval[0]) if interval else 0)
