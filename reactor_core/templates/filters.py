"""The filters and methods that templates may use, and estimates of the size of their results."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sized
from typing import Any

from jinja2 import Environment, Undefined, pass_environment
from jinja2.filters import FILTERS, make_attrgetter

from reactor_core.parsing.json_text import dump, parse
from reactor_core.templates.budget import ITEM_SIZE, size_of
from reactor_core.templates.values import text_of


def _to_json(value: Any, indent: int | None = None) -> str:
    if indent is None:
        return dump(value).decode()
    return json.dumps(value, indent=min(indent, 8), ensure_ascii=False)


@pass_environment
def _join(environment: Environment, items: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
    picked = map(make_attrgetter(environment, attribute), items)
    return text_of(d).join(str(item) if isinstance(item, Undefined) else text_of(item) for item in picked)


def _format(text: str, *values: Any, **named: Any) -> str:
    def spelt(value: Any) -> Any:
        return value if isinstance(value, int | float) and not isinstance(value, bool) else text_of(value)

    return text % ({name: spelt(value) for name, value in named.items()} or tuple(map(spelt, values)))


def _truncate(text: str, length: int = 255, killwords: bool = False, end: str = "...") -> str:
    """Jinja's lets five characters more pass, and receivers' limits do not."""
    if len(text) <= length:
        return text
    kept = text[: max(length - len(end), 0)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


_JINJA_NAMES = """
    abs batch capitalize center count d default dictsort e escape filesizeformat first float groupby indent
    int items last length list lower map max min reject rejectattr replace reverse round select selectattr
    sort sum title trim unique upper urlencode wordcount
"""
ALLOWED: dict[str, Callable[..., Any]] = {name: FILTERS[name] for name in _JINJA_NAMES.split()} | {
    "as_url": str.strip,
    "b64decode": lambda text: b64decode(text).decode(errors="replace"),
    "b64encode": lambda text: b64encode(text.encode()).decode(),
    "format": _format,
    "fromjson": parse,
    "join": _join,
    "split": str.split,
    "string": str,
    "tojson": _to_json,
    "truncate": _truncate,
}

_TEXT_NAMES = """
    as_url b64decode b64encode capitalize center e escape format fromjson indent lower replace split string
    title trim truncate upper wordcount
"""
TAKE_TEXT = frozenset(_TEXT_NAMES.split())
"""These get any other value as JSON, where Jinja would give them Python's spelling."""
TAKE_UNDEFINED = frozenset({"d", "default"})
RETURN_INPUT = TAKE_UNDEFINED | {"first", "last"}
"""These return a value that exists already, so they cost nothing."""

_TEXT_METHOD_NAMES = """
    capitalize count endswith find isalnum isalpha isdigit join lower lstrip partition removeprefix
    removesuffix replace rpartition rsplit rstrip split splitlines startswith strip title upper zfill
"""
METHODS = frozenset({*_TEXT_METHOD_NAMES.split(), "get", "items", "keys", "values", "index", "cycle"})


def _per_item(items: Sized, *_: Any, **__: Any) -> int:
    return len(items) * ITEM_SIZE


def _per_item_or_default(items: Sized, *arguments: Any, **keywords: Any) -> int:
    return len(items) * (ITEM_SIZE + size_of([arguments, keywords]))


def _per_part(text: str, sep: str | None = None, maxsplit: int = -1) -> int:
    parts = len(text) // 4 if sep is None else text.count(sep)
    return ITEM_SIZE * (parts if maxsplit < 0 else min(parts, maxsplit))


def _formatted(text: str, *values: Any, **named: Any) -> int:
    widths = re.findall(r"%(?:\([^)]*\))?[-#0 +]*(\d*|\*)(?:\.(\d*|\*))?[a-zA-Z]", text)
    given = [*values, *named.values()]
    largest = max((abs(value) for value in given if isinstance(value, int)), default=0)
    padding = sum(largest if width == "*" else int(width or 0) for pair in widths for width in pair)
    return padding + sum(map(size_of, given)) * (len(widths) if named else 1)


def _indented(text: str, width: int | str = 4, *_: Any, **__: Any) -> int:
    lines = sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) + 1
    return lines * (ITEM_SIZE + (len(width) if isinstance(width, str) else width))


def _as_json(value: Any, indent: int | None = None) -> int:
    # Indentation grows with depth, and Python writes it.
    return 0 if indent is None else size_of(value) * ITEM_SIZE


def _replaced(text: str, old: Any, new: Any, *_: Any, **__: Any) -> int:
    return len(text) + text.count(str(old)) * (len(str(new)) - len(str(old)))


def _summed(items: Sized, attribute: Any = None, start: Any = 0) -> int:
    # Adding up lists copies the sum so far at each item.
    return len(items) * (ITEM_SIZE if isinstance(start, int | float) else size_of(items))


_ITEM_NAMES = "dictsort items list max min reject rejectattr select selectattr sort unique"
FILTER_SIZES: dict[str, Callable[..., float]] = dict.fromkeys(_ITEM_NAMES.split(), _per_item) | {
    "batch": lambda items, linecount, fill_with=None: _per_item(items) + linecount * size_of(fill_with),
    "center": lambda _, width=80: width,
    "format": _formatted,
    "groupby": _per_item_or_default,
    "indent": _indented,
    "join": lambda items, d="", attribute=None: len(items) * (ITEM_SIZE + size_of(d)),
    "map": _per_item_or_default,
    "replace": _replaced,
    "round": lambda _, precision=0, method=None: abs(precision) * 100_000,
    "split": _per_part,
    "sum": _summed,
    "title": _per_item,
    "tojson": _as_json,
    "urlencode": lambda value: size_of(value) * ITEM_SIZE,
    "wordcount": _per_part,
}
METHOD_SIZES: dict[str, Callable[..., float]] = {
    "join": lambda text, items: len(items) * (ITEM_SIZE + len(text)),
    "replace": _replaced,
    "rsplit": _per_part,
    "split": _per_part,
    "splitlines": lambda text, *_: _indented(text, 0),
    "zfill": lambda _, width: width,
}
