"""Finds the rules whose baselines an event can move, by reading each field once for all of them.

A baseline that has taken in a reading does not move on the next one if its field has the same values.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias

from conditions.index.needs import filter_needs
from conditions.index.tree import NeedTree
from conditions.matcher import Matcher
from conditions.nodes import leaves
from conditions.operators.added import items_by_identity
from conditions.operators.base import BaselineOperator
from conditions.paths import CompiledPath, plain_path
from conditions.selector import Selector
from conditions.values import fingerprint
from reactor_core.event import Event, Json

_MAX_TEXT_KEPT = 40


class WatchedField(NamedTuple):
    """What a baseline is made from."""

    selector: Selector
    as_items: bool = False
    by: CompiledPath | None = None


_WHOLE_PAYLOAD = WatchedField(Selector(False, plain_path(())))


def watched_fields(matcher: Matcher) -> tuple[WatchedField, ...]:
    fields = {
        WatchedField(leaf.selector, leaf.op == "added", leaf.by)
        for leaf in leaves(matcher.conditions)
        if isinstance(leaf.operator, BaselineOperator)
    }
    return tuple(fields | {_WHOLE_PAYLOAD} if matcher.keeps_previous else fields)


class _Field:
    """A watched field and the rules that watch it."""

    __slots__ = ("is_direct", "names", "rules", "watched")

    def __init__(self, watched: WatchedField) -> None:
        selector, steps = watched.selector, watched.selector.path.steps
        self.watched = watched
        self.rules: set[int] = set()
        self.names = tuple(takewhile(lambda step: type(step) is str, steps))
        """The keys that its path starts with."""
        picks = watched.as_items or selector.extract is not None or selector.decimal is not None
        self.is_direct = selector.path.plain and self.names == steps and not picks
        """Its one value is the one at `names`."""

    def read(self, event: Event, snapshot: "Snapshot") -> None:
        selector, as_items, by = self.watched
        if values := selector.select_in_order(event.payload, event.meta):
            snapshot[self] = (
                frozenset(items_by_identity(selector, by, values)[0]) if as_items else fingerprint(values)
            )


Snapshot: TypeAlias = dict[_Field, Any]
"""A short form of the values of each watched field that a reading has."""


@dataclass(slots=True)
class _Branch:
    """The fields whose paths start with the same keys."""

    fields: list[_Field] = field(default_factory=list)
    branches: dict[object, "_Branch"] = field(default_factory=dict)

    def read(self, data: Json, event: Event, snapshot: Snapshot) -> None:
        for each in self.fields:
            if not each.is_direct:
                each.read(event, snapshot)
            elif (kind := type(data)) is int or kind is float or (kind is str and len(data) < _MAX_TEXT_KEPT):
                snapshot[each] = data
            else:
                snapshot[each] = (fingerprint(data),)
        if (branches := self.branches) and isinstance(data, dict):
            for name in branches.keys() & data.keys():
                branches[name].read(data[name], event, snapshot)

    def remove(self, gone: _Field, depth: int = 0) -> None:
        if depth == len(gone.names):
            self.fields.remove(gone)
            return
        branch = self.branches[name := gone.names[depth]]
        branch.remove(gone, depth + 1)
        if not branch.fields and not branch.branches:
            del self.branches[name]


class BaselineIndex:
    """The fields that some rules keep baselines of. Reading costs only for those that the event has."""

    def __init__(self) -> None:
        self.rules: dict[int, tuple[WatchedField, ...]] = {}
        self._fields: dict[WatchedField, _Field] = {}
        self._payload, self._meta = _Branch(), _Branch()
        self._filtered: NeedTree[_Field] = NeedTree()

    def add(self, rule: int, fields: tuple[WatchedField, ...]) -> None:
        self.rules[rule] = fields
        for watched in fields:
            (self._fields.get(watched) or self._open(watched)).rules.add(rule)

    def remove(self, rule: int) -> None:
        for watched in self.rules.pop(rule, ()):
            (each := self._fields[watched]).rules.remove(rule)
            if each.rules:
                continue
            del self._fields[watched]
            if watched.selector.path.needs:
                self._filtered.remove(each)
            else:
                (self._meta if watched.selector.in_meta else self._payload).remove(each)

    def read(self, event: Event, before: Snapshot) -> Snapshot:
        snapshot: Snapshot = {}
        self._meta.read(event.meta, event, snapshot)
        if ok := event.ok:
            self._payload.read(event.payload, event, snapshot)
        else:  # A failed read leaves the baselines of the payload as they are.
            snapshot |= {each: seen for each, seen in before.items() if not each.watched.selector.in_meta}
        for each in self._filtered.find(event.payload, event.meta):
            if ok or each.watched.selector.in_meta:
                each.read(event, snapshot)
        return snapshot

    def _open(self, watched: WatchedField) -> _Field:
        opened = self._fields[watched] = _Field(watched)
        if needs := filter_needs(watched.selector):
            self._filtered.add(opened, needs)
            return opened
        branch = self._meta if watched.selector.in_meta else self._payload
        for name in opened.names:
            branch = branch.branches.get(name) or branch.branches.setdefault(name, _Branch())
        branch.fields.append(opened)
        return opened


def moved_rules(before: Snapshot, after: Snapshot) -> set[int]:
    rules: set[int] = set()
    if before != after:
        for each in before.keys() | after.keys():
            old, new = before.get(each), after.get(each)
            # An item that goes away moves nothing.
            if (new and not (old and new <= old)) if each.watched.as_items else old != new:
                rules |= each.rules
    return rules
