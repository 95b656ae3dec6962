"""Keys that take one word of a fixed set, or a list of them."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BeforeValidator

from reactor_core.errors import InvalidInput


def nearest_or_all(word: str, known: Collection[str]) -> str:
    """Among a few choices only a slip or another ending gets a guess: "added" is no misspelt "deleted"."""
    word = word.strip().lower()
    same_stem = [choice for choice in known if choice[:4] == word[:4]]
    if near := get_close_matches(word, known, n=1, cutoff=0.75) or same_stem:
        return f'; did you mean "{near[0]}"?'
    return f"; use one of: {', '.join(sorted(known))}"


def some_of(noun: str, known: Collection[str]) -> BeforeValidator:
    def validate(value: object) -> tuple[str, ...]:
        typed = value if isinstance(value, list | tuple) else [value]
        words = tuple(dict.fromkeys(str(word).strip().lower() for word in typed))
        if not words:
            raise InvalidInput(f"name at least one {noun} of: {', '.join(known)}")
        for word in words:
            if word not in known:
                raise InvalidInput(f'unknown {noun} "{word}"{nearest_or_all(word, known)}')
        return words

    word: Any = Literal[tuple(known)]
    return BeforeValidator(validate, json_schema_input_type=word | list[word])
