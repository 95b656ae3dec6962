"""Finds where a rule reads `run.output`, and checks those places against the shape."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from conditions.nodes import Node, leaves
from executor.output.shape import Shape, part_at, schema_of
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.templates.paths import paths_in

_ROOT = ("run", "output")


def template_paths(keys: object, *, required: bool = False) -> Iterator[Sequence[object]]:
    """The steps after `run.output`, for each place where a template within reads it."""
    if isinstance(keys, str):
        if "output" in keys and "run" in keys:
            yield from (path[2:] for path in paths_in(keys, required=required) if path[:2] == _ROOT)
    elif isinstance(keys, dict | list | tuple):
        for each in keys.values() if isinstance(keys, dict) else keys:
            yield from template_paths(each, required=required)
    elif isinstance(keys, BaseModel):
        values = [each for name, each in vars(keys).items() if each and name != "when"]
        yield from template_paths(values, required=required)


def check_uses(keys: object, when: Sequence[Node], shapes: Sequence[Shape]) -> None:
    """Raises for a path that none of the shapes has, and for a comparison with a choice that none offers."""
    for steps in template_paths(keys):
        _parts_at(steps, shapes)
    for leaf in leaves(when) if when else ():
        path = leaf.selector.path
        if leaf.selector.in_meta or path.steps[:2] != _ROOT:
            continue
        parts = _parts_at(path.steps[2:], shapes)
        is_plain = path.plain and leaf.op in ("eq", "ne", "in") and not leaf.selector.extract
        if is_plain and all("enum" in part for part in parts):
            choices = [choice for part in parts for choice in part["enum"]]
            for value in leaf.value if isinstance(leaf.value, list | tuple) else [leaf.value]:
                if all(isinstance(each, str) for each in (value, *choices)) and value not in choices:
                    raise InvalidInput(f'{path.text} is never "{value}"{did_you_mean(value, choices)}')


def _parts_at(path: Sequence[object], shapes: Sequence[Shape]) -> list[Shape]:
    parts = []
    mistake = InvalidInput('run.output has no value here; it needs an earlier goal or prompt with "output"')
    for shape in shapes:
        try:
            parts.append(part_at(schema_of(shape), path))
        except InvalidInput as error:
            mistake = error
    if not parts:
        raise mistake
    return parts
