"""Reads the `.env` file of a home."""

import io
from pathlib import Path

from reactor_core.errors import Repairable
from reactor_core.parsing.text import REPLACEMENT, decode_text


def read_env_file(path: Path, *, interpolate: bool = False) -> dict[str, str]:
    """Its variables, or none if it is missing. With `interpolate`, `${NAME}` in a value is replaced."""
    try:
        if path.is_fifo():  # Reading it could block the event loop.
            raise Repairable(f"cannot read {path}: it is a pipe; use a file")
        text, _, is_broken = decode_text(path.read_bytes()) if path.exists() else ("", "", False)
    except OSError as error:
        raise Repairable(f"cannot read {path}: {error.strerror}") from None
    if not text:
        return {}
    if "\0" in text:
        raise Repairable(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8")
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=interpolate)
    variables = {name: value for name, value in values.items() if value is not None}
    # A comment in another encoding does no harm, but a password with a lost letter would.
    if is_broken and (name := next((n for n, value in variables.items() if REPLACEMENT in value), None)):
        raise Repairable(f"cannot read {path}: the value of {name} is not UTF-8 text; save the file as UTF-8")
    return variables
