"""Text of any size made fit to record: redacted first, and then bounded."""

from reactor_core.environment import Environment

# A cut through a secret leaves a piece that is not recognised, so this much beside a cut is dropped.
_MARGIN = 8192


def excerpt(text: str, environment: Environment, limit: int) -> str:
    """Keeps both ends: a command's first error stands at the start, and its verdict at the end."""
    if not text.isascii():  # a file name can hold half a surrogate pair, which no database takes
        text = text.encode(errors="replace").decode()
    half = limit // 2
    if len(text) > limit + 2 * _MARGIN:
        start = environment.redact(text[: half + _MARGIN])[:-_MARGIN]
        end = environment.redact(text[-half - _MARGIN :])[_MARGIN:]
    elif len(whole := environment.redact(text)) > limit:
        start = end = whole
    else:
        return str(whole)
    return f"{start[:half]}\n[... the middle of {len(text):,} characters is left out ...]\n{end[-half:]}"


def one_line(text: str, environment: Environment, limit: int) -> str:
    line = " ".join(excerpt(text, environment, 4 * limit).split())
    return line if len(line) <= limit else f"{line[:limit]}…"
