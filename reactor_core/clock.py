"""Times as text."""

from datetime import UTC, datetime


def rfc3339(t: float) -> str:
    """UTC, with milliseconds only when there are some."""
    seconds, milliseconds = divmod(round(t * 1000), 1000)
    whole = datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")
    return f"{whole}.{milliseconds:03}Z" if milliseconds else f"{whole}Z"
