"""The web origins that the settings allow, written in the form that a browser sends."""

import re

from reactor.settings import Settings

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d+))?(?:/.*)?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def origin_of(url: str) -> str | None:
    """Returns None for text that does not name exactly one origin, such as `*`."""
    if not (match := _ORIGIN.fullmatch(url.strip().lower())):
        return None
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}")


def widget_origins(settings: Settings) -> list[str]:
    return list(filter(None, map(origin_of, settings.allowed_origins)))
