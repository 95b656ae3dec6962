"""Web origins, written in the form that a browser sends."""

import re
from difflib import get_close_matches

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d+))?(?:/.*)?")
_APP_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://[a-z0-9_.-]+")
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def origin_of(url: str) -> str | None:
    """Returns None for text that does not name exactly one origin, such as `*`."""
    if not (match := _ORIGIN.fullmatch(url.strip().lower())):
        return None
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}")


def parse_origin(written: str) -> str:
    """A page's origin, or that of an extension or an app, such as `chrome-extension://ID`."""
    if origin := origin_of(written):
        return origin
    if (app := _APP_ORIGIN.fullmatch(written)) and not get_close_matches(app[1], _DEFAULT_PORTS):
        return written
    advice = (
        "there are no wildcards, so list each one" if "*" in written else "write its scheme, host and port"
    )
    raise ValueError(f'"{written}" is not an origin; {advice}, as in http://localhost:3000')
