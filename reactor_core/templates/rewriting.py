"""Rewrites a syntax tree so that it yields pieces instead of text, and charges its work to the budget."""

from typing import cast

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from reactor_core.templates.analysis import Analysis, reads_env


def _call_filter(name: str, value: nodes.Expr | None, *arguments: object) -> nodes.Filter:
    given = [each if isinstance(each, nodes.Expr) else nodes.Const(each) for each in arguments]
    return nodes.Filter(value, f"_{name}", given, [], None, None)


def _spelling(node: nodes.Node) -> str:
    """The path that leads to a value, for messages; empty for a computed one."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Getattr | nodes.Getitem) and (owner := _spelling(node.node)):
        if isinstance(node, nodes.Getattr):
            return f"{owner}.{node.attr}"
        return f"{owner}[{repr(node.arg.value) if isinstance(node.arg, nodes.Const) else '...'}]"
    return ""


class Rewriter(NodeTransformer):
    """Changes a tree in place, so `analysis` must be of another copy of the tree."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        # In a macro or a block that captures, output is plain text; as a whole it is then one value.
        self._capturing = 0

    def visit_Output(self, node: nodes.Output) -> nodes.Node | list[nodes.Node]:
        if self._capturing:
            return nodes.Output([_call_filter("text", self._printed(child)) for child in node.nodes])
        return [self._statement(child) for child in node.nodes]

    def visit_FilterBlock(self, node: nodes.FilterBlock) -> list[nodes.Node]:
        origin, roots = self._analysis.origin(node), self._analysis.roots(node)
        block = self._captured(nodes.AssignBlock(nodes.Name("_block", "store"), node.filter, node.body))
        value: nodes.Expr = nodes.Name("_block", "load")
        value = _call_filter("secret", value) if "env" in roots else value
        if self._capturing:
            return [block, nodes.Output([_call_filter("text", value)])]
        return [block, nodes.ExprStmt(_call_filter("emit", value, origin.value))]

    def visit_AssignBlock(self, node: nodes.AssignBlock) -> nodes.Node:
        return self._captured(node)

    def visit_Macro(self, node: nodes.Macro) -> nodes.Node:
        return self._captured(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _call_filter("counted", cast(nodes.Expr, node.iter))
        return node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        path = _spelling(node.node)
        return _call_filter("member", self.visit(node.node), node.attr, path)

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        if isinstance(node.arg, nodes.Slice):
            self.generic_visit(node)
            return _call_filter("charged", node)
        path = _spelling(node.node)
        return _call_filter("member", self.visit(node.node), self.visit(node.arg), path)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        callee = node.node
        if isinstance(callee, nodes.Getattr):
            node.node = callee.node
        self.generic_visit(node)
        node.args = [_call_filter("charged", argument) for argument in node.args]
        for keyword in node.kwargs:
            keyword.value = _call_filter("charged", keyword.value)
        if not isinstance(callee, nodes.Getattr):
            return node
        arguments = [nodes.Const(callee.attr), *node.args]
        return nodes.Filter(node.node, "_method", arguments, node.kwargs, node.dyn_args, node.dyn_kwargs)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Concat([_call_filter("text", self.visit(part)) for part in node.nodes])

    def visit_List(self, node: nodes.List) -> nodes.Node:
        return nodes.List([_call_filter("charged", self.visit(item)) for item in node.items])

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        return self.visit_List(nodes.List(node.items)) if node.ctx == "load" else node

    def visit_Pair(self, node: nodes.Pair) -> nodes.Node:
        return nodes.Pair(
            _call_filter("charged", self.visit(node.key)), _call_filter("charged", self.visit(node.value))
        )

    def _captured(self, node: nodes.Node) -> nodes.Node:
        self._capturing += 1
        self.generic_visit(node)
        self._capturing -= 1
        return node

    def _statement(self, child: nodes.Expr) -> nodes.Node:
        if isinstance(child, nodes.TemplateData):
            return nodes.ExprStmt(_call_filter("write", nodes.Const(child.data)))
        origin = self._analysis.origin(child)
        return nodes.ExprStmt(_call_filter("emit", self._printed(child), origin.value))

    def _printed(self, child: nodes.Expr) -> nodes.Expr:
        if isinstance(child, nodes.TemplateData):
            return nodes.Const(child.data)
        derived = "env" in self._analysis.roots(child) and not reads_env(child)
        value: nodes.Expr = self.visit(child)
        return _call_filter("secret", value) if derived else value

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)
