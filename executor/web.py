"""The keys that the `webhook` action and the `http` check share."""

import re
from typing import TYPE_CHECKING

from pydantic import Field

from reactor_core.config import Config
from reactor_core.duration import PositiveDuration
from reactor_core.templates import Template, UrlTemplate, render_header

if TYPE_CHECKING:
    from executor.context import Context

_ORIGIN = re.compile(r"\s*(?:\w+://(?:[^/?#]*@)?)?([^/?#]*)")


def host_of(url: str) -> str:
    """All of a URL that a trace shows, since its path or password can be a secret."""
    found = _ORIGIN.match(url)
    return found[1] if found else ""


class RequestKeys(Config):
    url: UrlTemplate
    headers: dict[str, Template] = Field(default_factory=dict)
    timeout: PositiveDuration = 30

    def rendered_headers(self, context: "Context") -> dict[str, str]:
        return {
            name.strip().lower(): render_header(value, context.scope) for name, value in self.headers.items()
        }
