"""A rule's conditions once they are checked: leaves, and the groups that join them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from conditions.numbers import with_decimal
from conditions.operators.base import BaselineOperator, Comparison, ValueTest
from conditions.paths import CompiledPath
from conditions.selector import Selector
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class Leaf:
    """One condition: where to look, an operator, and the value to compare with."""

    selector: Selector
    op: str
    written_value: str
    """`value` as text, or empty. It tells 1.10 from 1.1 and true from 1, which Python's == does not."""
    by: CompiledPath | None
    value: Json = field(compare=False)
    operator: Comparison | BaselineOperator = field(compare=False, repr=False)
    _test: ValueTest | None = field(default=None, compare=False, repr=False)

    @property
    def operand(self) -> Json:
        """`value`, with its text read as numbers if the condition has a `decimal`."""
        if (decimal := self.selector.decimal) is None:
            return self.value
        if self.op == "in":
            return [with_decimal(choice, decimal) for choice in self.value]
        return with_decimal(self.value, decimal)

    def test(self) -> ValueTest:
        """A comparison's test of one value, prepared when an event first needs it."""
        if (test := self._test) is None:
            assert isinstance(self.operator, Comparison)
            test = self.operator.prepare(self.operand)
            object.__setattr__(self, "_test", test)
        return test

    def describe(self) -> str:
        by = f" by {self.by.text}" if self.by else ""
        return f"{self.selector.describe()} {self.operator.words} {self.written_value}".rstrip() + by

    def as_json(self) -> dict[str, Json]:
        keys = {"meta" if self.selector.in_meta else "field": self.selector.path.text, "op": self.op}
        if self.written_value:
            keys["value"] = self.value
        if self.selector.extract is not None:
            keys["extract"] = self.selector.extract
        if self.selector.decimal is not None:
            keys["decimal"] = self.selector.decimal
        if self.by:
            keys["by"] = self.by.text
        return keys


class Join(StrEnum):
    """How a group combines the results of its members."""

    ALL = "all"
    ANY = "any"
    NOT = "not"
    """Not all of its members."""


@dataclass(frozen=True, slots=True)
class Group:
    """Conditions under `all`, `any` or `not`."""

    join: Join
    members: "tuple[Node, ...]"

    def describe(self) -> str:
        inside = describe(self.members, " or " if self.join is Join.ANY else " and ")
        return f"not ({inside})" if self.join is Join.NOT else f"({inside})"

    def as_json(self) -> dict[str, Json]:
        return {self.join.value: [member.as_json() for member in self.members]}


Node: TypeAlias = Leaf | Group


def describe(nodes: Iterable[Node], between: str = " and ") -> str:
    return between.join(node.describe() for node in nodes)


def leaves(nodes: Iterable[Node]) -> Iterator[Leaf]:
    for node in nodes:
        if isinstance(node, Leaf):
            yield node
        else:
            yield from leaves(node.members)
