"""Regular expressions on RE2, whose time grows only with the length of the text."""

from functools import lru_cache
from typing import Any

from reactor_core.errors import InvalidInput


def utf8(text: str) -> bytes:
    """RE2 raises on a lone surrogate, which JSON can hold; it is read as `?`."""
    return text.encode(errors="replace")


def re2_options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    return options


class Regex:
    """A compiled pattern. A pattern that is not valid raises InvalidInput with the fix."""

    __slots__ = ("_compiled",)

    def __init__(self, pattern: str) -> None:
        import re2

        try:
            self._compiled = re2.compile(utf8(pattern), re2_options())
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            if any(mark in cause for mark in ("(?=", "(?!", "(?<")) or cause[-2:] in ("\\1", "\\2"):
                fix = "RE2 has no look-around or back-references; use a group, or a second condition"
            else:
                fix = "put a backslash before a character that is meant as it stands"
            raise InvalidInput(f"this is not a regular expression ({cause}); {fix}") from None

    def occurs_in(self, text: str) -> bool:
        return self._compiled.search(utf8(text)) is not None

    def is_all_of(self, text: str) -> bool:
        return self._compiled.fullmatch(utf8(text)) is not None

    def extract(self, text: str) -> str | None:
        """The first group that took part in the first match, or else that whole match."""
        if (match := self._compiled.search(utf8(text))) is None:
            return None
        found: bytes = next((group for group in match.groups() if group is not None), match.group())
        return found.decode(errors="replace")


compile_regex = lru_cache(maxsize=1024)(Regex)
