"""Prepares text and data of any size for storing: secrets are removed first, and then it is shortened."""

import re

from reactor_core.event import Json
from reactor_core.parsing.json_text import clip, dump
from reactor_core.redaction import Redactor

# A cut through a secret leaves a piece that is not recognised, so this much beside a cut is dropped.
MARGIN = 8192
# Colours, moves of the cursor, and titles or links. At the end of a text, one may be unfinished.
_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|\Z)|\][^\a\x1b\n]*(?:\a|\x1b\\|\x1b?\Z)|\((?:B|\Z)|\Z)"
)

EVIDENCE = 2000
"""The most characters of output in a trace step or a message."""
TOOL_OUTPUT = 20_000
"""The most characters that one tool call gives a model."""
UNTRUSTED_MARK = "untrusted-data"


def redacted(text: str, environment: Redactor) -> str:
    return str(environment.redact(text))


def without_terminal_codes(output: str) -> str:
    """Call it before secrets are removed, since a code may stand in the middle of one."""
    return _TERMINAL_CODE.sub("", output) if "\x1b" in output else output


def excerpt(text: str, environment: Redactor, limit: int = TOOL_OUTPUT) -> str:
    """Keeps both ends: a command's first error stands at the start, and its verdict at the end."""
    if len(text) <= limit and text.isascii():
        text = str(environment.redact(text))
        if len(text) <= limit:
            return text
    half = limit // 2
    if len(text) > limit + 2 * MARGIN:
        start = environment.redact(text[: half + MARGIN])[:-MARGIN]
        end = environment.redact(text[-half - MARGIN :])[MARGIN:]
    elif len(whole := environment.redact(text)) > limit:
        start = end = whole
    else:
        return _storable(whole)
    gap = f"\n[... the middle of {len(text):,} characters is left out ...]\n"
    return _storable(start[:half] + gap + end[-half:])


def _storable(text: str) -> str:
    """A file name that is not UTF-8 holds lone surrogates, which no database takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def bounded(value: Json, environment: Redactor, limit: int) -> Json:
    """`clip`, without secrets. Its cost follows the limit, unless a secret lies within reach."""
    reach = clip(value, limit + MARGIN)
    return clip(value if environment.redact(reach) is reach else environment.redact(value), limit)


def one_line(text: str, environment: Redactor, limit: int = 160) -> str:
    line = " ".join(excerpt(text, environment, 4 * limit).split())
    return line if len(line) <= limit else f"{line[:limit]}…"


def untrusted_block(title: str, data: Json) -> str:
    """Data from outside, quoted for a model."""
    # JSON on one line, with no "<" in it, cannot hold anything like the closing mark.
    escaped = dump(data).decode().replace("<", "\\u003c")
    return f"{title}\n<{UNTRUSTED_MARK}>\n{escaped}\n</{UNTRUSTED_MARK}>"
