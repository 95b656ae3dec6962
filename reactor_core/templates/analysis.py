"""What a syntax tree says at load: its mistakes, its variables, and where each value comes from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from jinja2 import nodes

from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.templates.filters import ALLOWED, METHODS
from reactor_core.templates.runtime import FUNCTIONS, SANDBOX
from reactor_core.templates.values import (
    AUTHOR_VARIABLES,
    VARIABLES,
    Piece,
    Value,
    ValueOrigin,
    require_variable,
)

_UNSUPPORTED = (
    nodes.Extends,
    nodes.Include,
    nodes.Import,
    nodes.FromImport,
    nodes.Block,
    nodes.CallBlock,
    nodes.EvalContextModifier,
)
_NEEDLESS_FILTERS = ("safe", "quote", "shell_quote", "shellquote")
_MAX_SHAPES = 32
_Shapes = list[list[Piece]]


class Analysis:
    """Checks a parsed template, and finds which variables flow into each of its values."""

    def __init__(self, tree: nodes.Template) -> None:
        self._tree = tree
        self._assigned: defaultdict[str, list[nodes.Node]] = defaultdict(list)
        every = list(tree.find_all(nodes.Node))
        for node in every:
            self._note_assignment(node)
        for node in every:
            self._check(node)
        names = [node.name for node in every if isinstance(node, nodes.Name) and node.ctx == "load"]
        if names.count("env") > sum(map(reads_env, every)):
            raise InvalidInput("env gives one variable at a time, by a fixed name; write env.NAME")
        self.variables = VARIABLES.intersection(names)

    def origin(self, expression: nodes.Node) -> ValueOrigin:
        last_filter = expression.name if isinstance(expression, nodes.Filter) else None
        if last_filter == "as_url":
            return ValueOrigin.ADDRESS
        if self.roots(expression) <= AUTHOR_VARIABLES:
            return ValueOrigin.AUTHOR
        return ValueOrigin.ENCODED if last_filter == "urlencode" else ValueOrigin.EVENT

    def roots(self, expression: nodes.Node) -> set[str]:
        """The variables whose content may end up in the value. Scopes are ignored, which errs to more."""
        seen: set[str] = set()
        waiting = [expression]
        while waiting:
            for name in set(_content_names(waiting.pop())) - seen:
                seen.add(name)
                waiting += self._assigned.get(name, ())
        return seen & VARIABLES

    def shapes(self) -> _Shapes:
        return self._shapes(self._tree.body)

    def _note_assignment(self, node: nodes.Node) -> None:
        if isinstance(node, nodes.Assign):
            self._assign([node.target], node.node)
        elif isinstance(node, nodes.AssignBlock):
            self._assign([node.target], node)
        elif isinstance(node, nodes.For):
            self._assign([node.target, nodes.Name("loop", "store")], node.iter)
        elif isinstance(node, nodes.With):
            self._assign(node.targets, *node.values)
        elif isinstance(node, nodes.Macro):
            # An argument may be anything in the template.
            self._assign([nodes.Name(node.name, "store"), *node.args], self._tree)

    def _assign(self, targets: Sequence[nodes.Node], *values: nodes.Node) -> None:
        for target in targets:
            for named in (target, *target.find_all(nodes.Name)):
                if isinstance(named, nodes.Name | nodes.NSRef):
                    if named.name == "env":
                        raise InvalidInput('"env" cannot be given another meaning; choose another name')
                    self._assigned[named.name] += values

    def _check(self, node: nodes.Node) -> None:
        if isinstance(node, _UNSUPPORTED) or (isinstance(node, nodes.For) and node.recursive):
            raise InvalidInput(
                "this tag is not available; templates have if, for, set, with, filter and macro"
            )
        if isinstance(node, nodes.Name) and node.name not in self._assigned and node.name not in FUNCTIONS:
            require_variable(node.name)
        elif isinstance(node, nodes.Filter) and node.name in _NEEDLESS_FILTERS:
            raise InvalidInput(f'remove "| {node.name}": each value is escaped for the place where it lands')
        elif isinstance(node, nodes.Filter) and node.name not in ALLOWED:
            raise InvalidInput(f'unknown filter "{node.name}"{did_you_mean(node.name, ALLOWED)}')
        elif isinstance(node, nodes.Test) and node.name not in SANDBOX.tests:
            raise InvalidInput(f'unknown test "{node.name}"{did_you_mean(node.name, SANDBOX.tests)}')
        elif isinstance(node, nodes.Call) and isinstance(callee := node.node, nodes.Getattr):
            if callee.attr not in METHODS:
                raise InvalidInput(f'unknown method "{callee.attr}"{did_you_mean(callee.attr, METHODS)}')
        elif isinstance(node, nodes.Sub) and isinstance(node.left, nodes.Getattr):
            right = node.right.node if isinstance(node.right, nodes.Filter) else node.right
            if isinstance(right, nodes.Name) and right.name not in self._assigned:
                raise InvalidInput("a hyphen subtracts; write such a key as in meta.headers['content-type']")

    def _shapes(self, body: Sequence[nodes.Node]) -> _Shapes:
        shapes: _Shapes = [[]]
        for node in body:
            shapes = _in_sequence(shapes, self._shapes_of(node))
        return shapes

    def _shapes_of(self, node: nodes.Node) -> _Shapes:
        if isinstance(node, nodes.TemplateData):
            return [[node.data]]
        if isinstance(node, nodes.Expr | nodes.FilterBlock):
            return [[Value(None, self.origin(node))]]
        if isinstance(node, nodes.Output):
            return self._shapes(node.nodes)
        if isinstance(node, nodes.With):
            return self._shapes(node.body)
        if isinstance(node, nodes.If):
            branches = [node.body, *(branch.body for branch in node.elif_), node.else_]
            return [shape for branch in branches for shape in self._shapes(branch)]
        if isinstance(node, nodes.For):
            once = self._shapes(node.body)
            return [*self._shapes(node.else_), *once, *(each + each for each in once)][: 4 * _MAX_SHAPES]
        return [[]]


def reads_env(node: nodes.Node) -> bool:
    named = isinstance(node, nodes.Getattr) or (
        isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const)
    )
    return named and isinstance(owner := node.node, nodes.Name) and owner.name == "env"  # type: ignore[attr-defined]


def _content_names(node: nodes.Node) -> Iterator[str]:
    if isinstance(node, nodes.Name):
        yield node.name
    # A condition picks a value, and puts nothing into it.
    for child in node.iter_child_nodes(exclude=("test",)):
        yield from _content_names(child)


def _in_sequence(firsts: _Shapes, seconds: _Shapes) -> _Shapes:
    """Every pairing while they are few; after that, each shape at least once."""
    if len(firsts) * len(seconds) <= _MAX_SHAPES:
        return [first + second for first, second in product(firsts, seconds)]
    pairs = range(max(len(firsts), len(seconds)))
    return [firsts[n % len(firsts)] + seconds[n % len(seconds)] for n in pairs]
