"""Finds the rules that an event can match or move, without asking each one."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from conditions.comparable import OrderedField, ordered_fields
from conditions.index.needs import needs_of
from conditions.index.remembering import RuleGroup, TrackedRule
from conditions.index.tree import NeedTree
from conditions.matcher import Matcher, Memory
from reactor_core.event import Event

T = TypeVar("T", bound=Hashable)

_MIN_GROUP_SIZE = 3
"""Asking fewer rules that remember costs less than keeping track of them."""


class RuleIndex(Generic[T]):
    """It may give a rule that does not match, but never misses one that does."""

    def __init__(self) -> None:
        self._tree: NeedTree[int] | None = None
        """Made for the second rule. Asking a single rule costs less than looking it up."""
        self._entries: dict[T, tuple[int, Matcher]] = {}
        """Each rule's number, which gives the order of adding, and its matcher."""
        self._items: dict[int, T] = {}
        self._groups: dict[str | bool, RuleGroup] = {}
        self._indexed_groups: list[RuleGroup] = []
        self._has_given_rules = False
        self.version = 0
        """Grows with each rule that is added or removed."""
        self.ordered_fields: dict[OrderedField, set[T]] = {}
        """The rules that compare each field. They are not candidates for a value that cannot be compared."""

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, item: object) -> bool:
        return item in self._entries

    def add(self, item: T, matcher: Matcher) -> None:
        """A rule that remembers is a candidate for every event, until `track` is called."""
        self.remove(item)
        self.version += 1
        self._entries[item] = self.version, matcher
        if self._tree is not None:
            self._file(item, self._tree)
        elif len(self._entries) > 1:
            self._tree = NeedTree()
            for each in self._entries:
                self._file(each, self._tree)
        for field in ordered_fields(matcher.conditions):
            self.ordered_fields.setdefault(field, set()).add(item)

    def remove(self, item: T) -> None:
        if item not in self._entries:
            return
        self.untrack(item)
        self.version += 1
        number, matcher = self._entries.pop(item)
        if self._tree is not None:
            del self._items[number]
            self._tree.remove(number)
        for field in ordered_fields(matcher.conditions):
            self.ordered_fields[field].remove(item)
            if not self.ordered_fields[field]:
                del self.ordered_fields[field]

    def track(self, item: T, memories: Mapping[str, Memory]) -> TrackedRule | None:
        """Lets the index leave a rule that remembers out of events that cannot move it. None if alone."""
        if self._tree is None:
            return None
        self.untrack(item)
        number, matcher = self._entries[item]
        if (group := self._groups.get(matcher.entity_kind)) is None:
            group = self._groups[matcher.entity_kind] = RuleGroup(matcher.entity)
        tracked = group.members[number] = TrackedRule(group, number, matcher, memories)
        joining = [tracked] if group.is_indexed else []
        if not group.is_indexed and len(group.members) >= _MIN_GROUP_SIZE:
            group.is_indexed, joining = True, list(group.members.values())
            self._indexed_groups.append(group)
        for each in joining:
            self._tree.remove(each.number)
            each.join(undecided=self._has_given_rules)
        return tracked

    def untrack(self, item: T) -> None:
        if self._tree is None or (entry := self._entries.get(item)) is None:
            return
        number, matcher = entry
        if (group := self._groups.get(matcher.entity_kind)) is None or number not in group.members:
            return
        group.members[number].leave()
        if group.is_indexed:
            self._tree.add(number, [])
        if not group.members:
            del self._groups[matcher.entity_kind]
            if group.is_indexed:
                self._indexed_groups.remove(group)

    def candidates(self, event: Event) -> Sequence[T]:
        """The rules to ask, in the order of adding. Call it once for each event, in their order."""
        if self._tree is None:
            return list(self._entries)
        self._has_given_rules = True
        found = self._tree.find(event.payload, event.meta)
        for group in self._indexed_groups:
            found |= group.find(event)
        return list(map(self._items.__getitem__, sorted(found))) if found else ()

    def _file(self, item: T, tree: NeedTree[int]) -> None:
        number, matcher = self._entries[item]
        self._items[number] = item
        tree.add(number, [] if matcher.stateful else needs_of(matcher.conditions))
