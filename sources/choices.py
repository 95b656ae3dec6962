"""Keys that take one word of a fixed set, or a list of them."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import BeforeValidator

from reactor_core.errors import InvalidInput, did_you_mean


def some_of(noun: str, known: Collection[str]) -> BeforeValidator:
    def validate(value: object) -> tuple[str, ...]:
        typed = value if isinstance(value, list | tuple) else [value]
        words = tuple(dict.fromkeys(str(word).strip().lower() for word in typed))
        if not words:
            raise InvalidInput(f"name at least one {noun} of: {', '.join(known)}")
        for word in words:
            if word not in known:
                raise InvalidInput(f'unknown {noun} "{word}"{did_you_mean(word, known)}')
        return words

    word: Any = Literal[tuple(known)]
    return BeforeValidator(validate, json_schema_input_type=word | list[word])
