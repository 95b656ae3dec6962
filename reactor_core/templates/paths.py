"""The values that a template names by fixed keys, such as `run.output.hosts[0]`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from reactor_core.templates.parsing import is_plain

if TYPE_CHECKING:
    from jinja2 import nodes


@lru_cache(1024)
def paths_in(template: str, *, required: bool = False) -> tuple[tuple[object, ...], ...]:
    """Each begins with a variable. Text that is no valid template has none.

    `required` leaves out those that have a `default`.
    """
    if is_plain(template):
        return ()
    from jinja2 import TemplateSyntaxError, nodes

    from reactor_core.templates.runtime import SANDBOX

    try:
        tree = SANDBOX.parse(template)
    except TemplateSyntaxError:
        return ()
    reassigned = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    return tuple(path for path in _paths(tree, required) if path[0] not in reassigned)


def _paths(node: "nodes.Node", required: bool) -> Iterator[tuple[object, ...]]:
    from jinja2 import nodes

    if path := _path(node):
        yield path
        return
    for child in node.iter_child_nodes():
        has_default = isinstance(node, nodes.Filter) and node.name == "default" and child is node.node
        if required and has_default and _path(child):
            continue
        is_method = isinstance(node, nodes.Call) and child is node.node
        yield from _paths(child.node if is_method and isinstance(child, nodes.Getattr) else child, required)


def _path(node: "nodes.Node") -> tuple[object, ...]:
    from jinja2 import nodes

    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr) and (owner := _path(node.node)):
        return (*owner, node.attr)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and (owner := _path(node.node)):
        return (*owner, node.arg.value)
    return ()
