"""Notices when Ollama has cut a request to fit its context, which it does without an error.

It first drops the oldest messages, and so the goal. If the last one is still too long, it cuts that too.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from executor.agents.endpoint import ModelEndpoint
from reactor_core.errors import ReactorError
from reactor_core.event import Json
from reactor_core.http import HttpClient
from reactor_core.parsing.json_text import dump, parse

FINGERPRINT = "fp_ollama"
"""The `system_fingerprint` of its replies, by which it is known behind any address."""
ADVICE = "start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more, or raise the model's num_ctx"
DEFAULT_CONTEXT = 4096

_TIMEOUT = 10
_SMALLEST_DEFAULT = 2048
_TOLERANCE = 16
_NO_ANSWER = (ReactorError, LookupError, TypeError, AttributeError, ValueError)


def runs_in_cloud(endpoint: ModelEndpoint) -> bool:
    """Ollama's own servers refuse a request that is too long, as others do."""
    return (
        endpoint.model.name.endswith((":cloud", "-cloud")) or urlsplit(endpoint.url).hostname == "ollama.com"
    )


def assumed_context(read: int) -> int:
    """For a server that does not tell: its default, unless it has just read more than that."""
    return max(DEFAULT_CONTEXT, 1 << (read - _TOLERANCE).bit_length())


async def context_length(http: HttpClient, endpoint: ModelEndpoint) -> int | None:
    """The context with which the model is loaded. Old versions, and some proxies, do not tell."""
    name = endpoint.model.name.lower()
    with suppress(*_NO_ANSWER):
        for model in (await _ask(http, endpoint, "ps"))["models"]:
            if model["name"].lower() in (name, f"{name}:latest"):
                return int(model["context_length"]) or None
    return None


async def sees_images(http: HttpClient, endpoint: ModelEndpoint) -> bool:
    """For a model that does not, Ollama drops an image without an error."""
    with suppress(*_NO_ANSWER):
        shown = await _ask(http, endpoint, "show", dump({"model": endpoint.model.name}))
        return "vision" in shown["capabilities"]
    return False


async def _ask(http: HttpClient, endpoint: ModelEndpoint, route: str, body: bytes | None = None) -> Json:
    headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    url = f"{endpoint.url.removesuffix('/v1')}/api/{route}"
    reply = await http.request("POST" if body else "GET", url, headers=headers, body=body, timeout=_TIMEOUT)
    return parse(reply.body)


def was_cut(*, read: int, expected: int, before: int, context: int | None) -> bool:
    """Whether Ollama's count shows a cut. `before` is its count of the start of these messages, or 0."""
    if expected < (context or _SMALLEST_DEFAULT) / 2:
        return False
    if context is None:
        filled = min(read % 1024, -read % 1024) <= _TOLERANCE // 2 and read < 0.9 * expected
    else:  # Some versions cut to the whole context, and others to half of it.
        halved = abs(read - context / 2) <= _TOLERANCE / 2 and expected > 0.75 * context
        filled = halved or read >= context - _TOLERANCE
    return filled or (
        expected > 0.75 * (context or 0) and read - before + _TOLERANCE < (expected - before) / 3
    )
