"""Bounded, redacted text from output of any size."""

from reactor_core.environment import Environment

TOOL_OUTPUT = 20_000
"""The most characters that one tool call gives the model."""

_LONGEST_SECRET = 8192


def redacted(text: str, environment: Environment) -> str:
    return str(environment.redact(text))


def excerpt(text: str, environment: Environment, limit: int = TOOL_OUTPUT) -> str:
    """The text, or its two ends: a command's errors stand at the start, and its verdict at the end."""
    half = limit // 2
    reach = half + _LONGEST_SECRET
    if len(text) <= 2 * reach:
        head = tail = redacted(text, environment)
        if len(head) <= limit:
            return head
    else:
        # A secret cut in two is not recognised, so what lies next to each cut is thrown away.
        head = redacted(text[:reach], environment)[:-_LONGEST_SECRET]
        tail = redacted(text[-reach:], environment)[_LONGEST_SECRET:]
    return f"{head[:half]}\n[... the middle of {len(text):,} characters is left out ...]\n{tail[-half:]}"


def one_line(text: str, environment: Environment, limit: int = 160) -> str:
    line = " ".join(excerpt(text, environment, 4 * limit).split())
    return line if len(line) <= limit else f"{line[:limit]}..."
