"""Origins from the settings, spelt as a browser sends them."""

import re

from reactor.settings import Settings

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d+))?(?:/.*)?")
_USUAL_PORTS = {"http": "80", "https": "443"}


def origin_of(url: str) -> str | None:
    """None for all that names no one origin, such as `*`."""
    if not (match := _ORIGIN.fullmatch(url.strip().lower())):
        return None
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _USUAL_PORTS[scheme]) else f":{port}")


def widget_origins(settings: Settings) -> list[str]:
    return list(filter(None, map(origin_of, settings.allowed_origins)))
