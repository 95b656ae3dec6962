"""Adds one marked line to a DSH patch file, or takes it out, and leaves every other character as it is."""

import json
import re

import yaml

from reactor_core.errors import InvalidInput
from reactor_core.event import Json

_MARK = "# managed by `reactor connect dsh`"
_PATCH = r'\{"insert": \[\{"id": "reactor".*\}\]\}'
_LINE = re.compile(rf"- {_PATCH} {_MARK}(?:\r?\n *|\Z)|{_PATCH}, {_MARK}\r?\n ?")


def with_entry(text: str, plugin: dict[str, Json]) -> str:
    """The entry goes first, so that the user's own lines can change or disable it."""
    bom, text = _split_bom(without_entry(text))
    patch = json.dumps({"insert": [{"id": "reactor", **plugin}]}, ensure_ascii=False)
    newline = "\r\n" if "\r\n" in text else "\n"
    patches = _patches(text)
    if patches is None:
        ending = newline if text and not text.endswith("\n") else ""
        return f"{bom}{text}{ending}- {patch} {_MARK}{newline}"
    if "reactor" in _inserted_ids(patches):
        raise InvalidInput('it already inserts a plugin "reactor"; take that entry out first')
    at, indent = patches.start_mark.index, " " * patches.start_mark.column
    if text[at] == "-":
        return f"{bom}{text[:at]}- {patch} {_MARK}{newline}{indent}{text[at:]}"
    if text[at] == "[":
        return f"{bom}{text[: at + 1]}{patch}, {_MARK}{newline} {text[at + 1 :]}"
    raise InvalidInput("its list has an anchor or a tag; take that out first")


def without_entry(text: str) -> str:
    return _LINE.sub("", text)


def has_patches(text: str) -> bool:
    """DSH does not start with a patch file that holds no list."""
    return _patches(_split_bom(text)[1]) is not None


def _split_bom(text: str) -> tuple[str, str]:
    return ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)


def _patches(text: str) -> yaml.SequenceNode | None:
    # Nodes and not values: the file may hold `!!js` expressions, and only nodes know their places.
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InvalidInput(f"it is not valid YAML ({' '.join(str(error).split())}); mend it first") from None
    if root is not None and not isinstance(root, yaml.SequenceNode):
        raise InvalidInput("it is not a list of patches; mend it first")
    return root


def _inserted_ids(patches: yaml.SequenceNode) -> list[object]:
    lists = (each for patch in patches.value for each in _values(patch, "insert"))
    entries = (entry for each in lists if isinstance(each, yaml.SequenceNode) for entry in each.value)
    return [name.value for entry in entries for name in _values(entry, "id")]


def _values(node: yaml.Node, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [value for name, value in pairs if name.value == key]
