"""Finds, among rules that remember, those that an event can move: it gives a signal, or changes a memory."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import takewhile

from conditions.index.baselines import BaselineIndex, Snapshot, moved_rules, watched_fields
from conditions.index.needs import Need, needs_of
from conditions.index.tree import NeedTree
from conditions.matcher import Matcher, Memory
from conditions.patterns.base import Awaited
from reactor_core.event import Event

_MAX_MATCHES_ASKED = 8
"""Where more matches last for one entity, they get a tree of what would end them."""


class _Entity:
    """What the rules of a group remember of one entity, as far as that decides who must be asked."""

    __slots__ = ("behind", "ends", "event", "holders", "matching", "seen", "snapshot", "version", "waiting")

    def __init__(self, seen: int) -> None:
        self.holders = 0
        """How many rules have a memory of it."""
        self.seen, self.event = seen, ""
        """Its last event: the count of the group's events then, and the id."""
        self.snapshot: Snapshot = {}
        self.version = -1
        """The group's version when the snapshot was taken."""
        # Most entities have none of these, and an empty set is large.
        self.behind: set[int] | None = None
        """The rules whose baselines may not have taken in the snapshot."""
        self.waiting: set[int] | None = None
        """The rules that any event moves."""
        self.matching: set[int] | None = None
        """The rules that only the end of their match moves."""
        self.ends: NeedTree[int] | None = None


class RuleGroup:
    """Rules that remember, and that name the entity of an event in the same way. A rule is a number here."""

    def __init__(self, entity_of: Callable[[Event], str]) -> None:
        self.members: dict[int, TrackedRule] = {}
        self.is_indexed = False
        self.events = 0
        self.last_event = self.last_entity = ""
        self.entities: OrderedDict[str, _Entity] = OrderedDict()
        """Those that some rule remembers, the least recently seen first."""
        self.left_out: set[int] = set()
        """Rules without a key whose match lasts. In `starts`, every event would find them."""
        self.undecided: dict[int, str] = {}
        """For each rule that was given an event and has not taken it in, the id of the latest."""
        self.version = 0
        """Grows with each new rule that has baselines."""
        self._entity_of = entity_of
        self._newest_entity = ""

    @cached_property
    def starts(self) -> NeedTree[int]:
        """The rules by what makes them match."""
        return NeedTree()

    @cached_property
    def baselines(self) -> BaselineIndex:
        return BaselineIndex()

    def find(self, event: Event) -> set[int]:
        try:
            found = self._find(event)
        except (
            Exception
        ):  # Such as a plugin's payload that is not JSON. Each rule then reports its own failure.
            found = set(self.members)
            self.version += 1
        if self.undecided:
            found.update(self.undecided)
        self.undecided = dict.fromkeys(found, event.id)
        return found

    def _find(self, event: Event) -> set[int]:
        name = self._entity_of(event)
        self.events += 1
        self.last_event, self.last_entity = event.id, name
        found = self.starts.find(event.payload, event.meta)
        if name:
            found |= self.left_out
        if (entity := self.entities.get(name)) is None:
            if not self.baselines.rules:
                return found
            entity = self._new_entity(name)
        self.entities.move_to_end(name)
        entity.seen, entity.event = self.events, event.id
        if entity.ends and entity.matching:
            found = (found - entity.matching) | entity.ends.find(event.payload, event.meta)
        elif entity.matching:
            found |= entity.matching
        if entity.waiting:
            found |= entity.waiting
        if self.baselines.rules:
            found |= self._behind(entity, event)
        return found

    def _new_entity(self, name: str) -> _Entity:
        """If the last one's event was refused, no rule remembers it, and so no rule would remove it."""
        if (last := self.entities.get(self._newest_entity)) and not last.holders:
            del self.entities[self._newest_entity]
        self._newest_entity = name
        return self.entities.setdefault(name, _Entity(self.events))

    def _behind(self, entity: _Entity, event: Event) -> set[int]:
        before, entity.snapshot = entity.snapshot, self.baselines.read(event, entity.snapshot)
        if entity.version == self.version:
            behind = moved_rules(before, entity.snapshot)
            if entity.behind:
                behind |= self.baselines.rules.keys() & entity.behind
        else:
            behind, entity.version = set(self.baselines.rules), self.version
        entity.behind = behind or None
        return behind


class TrackedRule:
    """A rule's part in its group. Whoever keeps the rule's memory must report every change of it here."""

    def __init__(
        self, group: RuleGroup, number: int, matcher: Matcher, memories: Mapping[str, Memory]
    ) -> None:
        self.group, self.number = group, number
        self._matcher, self._memories = matcher, memories
        self._awaited: dict[str, Awaited] | None = None
        """For each entity that the rule remembers. None while the rule is asked about every event."""
        self._joined = self._reported = 0

    def join(self, *, undecided: bool) -> None:
        """From now on, the rule is asked only about the events that the group finds for it."""
        group, self._awaited = self.group, {}
        self._joined = self._reported = group.events
        group.starts.add(self.number, needs_of(self._matcher.conditions))
        if fields := watched_fields(self._matcher):
            group.baselines.add(self.number, fields)
            group.version += 1
        if undecided:
            group.undecided[self.number] = ""
        for name, memory in self._memories.items():
            if name not in group.entities:
                group.entities[name] = _Entity(seen=0)
                group.entities.move_to_end(name, last=False)
            self._file(name, memory)

    def leave(self) -> None:
        group = self.group
        del group.members[self.number]
        if self._awaited is None:
            return
        for name in list(self._awaited):
            self._file(name, None)
        self._awaited = None
        group.starts.remove(self.number)
        group.baselines.remove(self.number)
        group.undecided.pop(self.number, None)

    def memory_changed(self, name: str, memory: Memory | None) -> None:
        if self._awaited is None:
            return
        self._file(name, memory)
        if self.number in self.group.baselines.rules and (entity := self.group.entities.get(name)):
            entity.behind = _with(entity.behind, self.number)

    def took_in(self, name: str, event: Event) -> None:
        """The rule has decided on the event, and its memory is now what that decision gave."""
        group = self.group
        if group.undecided.get(self.number) == event.id:
            del group.undecided[self.number]
        if (entity := group.entities.get(name)) and entity.behind and entity.event == event.id and event.ok:
            entity.behind = _without(entity.behind, self.number)

    def last_event(self) -> tuple[str, str] | None:
        """The id and the entity of the last event since the rule joined, whether it was asked or not."""
        if self._awaited is None or self.group.events == self._joined:
            return None
        return self.group.last_event, self.group.last_entity

    def entities_seen(self) -> list[str]:
        """Those that have had an event since the last call, the least recent first."""
        if self._awaited is None or len(self._awaited) < 2:
            return []
        entities, since = self.group.entities, self._reported
        self._reported = self.group.events
        return list(takewhile(lambda name: entities[name].seen > since, reversed(entities)))[::-1]

    @cached_property
    def _needs_to_end(self) -> list[Need]:
        return needs_of(self._matcher.conditions, holds=False)

    def _awaited_with(self, memory: Memory) -> Awaited:
        if self.number in self.group.baselines.rules or self._matcher.has_only_state(memory):
            return self._matcher.awaited(memory)
        return Awaited.ANY_EVENT  # The next event drops what is left from before an edit.

    def _file(self, name: str, memory: Memory | None) -> None:
        assert self._awaited is not None
        group, number = self.group, self.number
        old, new = self._awaited.get(name), self._awaited_with(memory) if memory else None
        if new is old:
            return
        entity = group.entities.get(name) or group.entities.setdefault(name, _Entity(group.events))
        entity.holders += (old is None) - (new is None)
        if new is None:
            del self._awaited[name]
        else:
            self._awaited[name] = new
        if not entity.holders:
            del group.entities[name]
        if Awaited.ANY_EVENT in (old, new):
            entity.waiting = (_with if new is Awaited.ANY_EVENT else _without)(entity.waiting, number)
        if new is Awaited.MISMATCH:
            self._match_began(name, entity)
        elif old is Awaited.MISMATCH:
            self._match_ended(name, entity)

    def _match_began(self, name: str, entity: _Entity) -> None:
        group = self.group
        entity.matching = _with(entity.matching, self.number)
        if entity.ends:
            entity.ends.add(self.number, self._needs_to_end)
        elif len(entity.matching) > _MAX_MATCHES_ASKED:
            entity.ends = NeedTree()
            for number in entity.matching:
                entity.ends.add(number, group.members[number]._needs_to_end)
        if not name and not self._matcher.keyed:
            group.starts.remove(self.number)
            group.left_out.add(self.number)

    def _match_ended(self, name: str, entity: _Entity) -> None:
        group = self.group
        entity.matching = _without(entity.matching, self.number)
        if not entity.matching:
            entity.ends = None
        elif entity.ends:
            entity.ends.remove(self.number)
        if not name and not self._matcher.keyed:
            group.left_out.remove(self.number)
            group.starts.add(self.number, needs_of(self._matcher.conditions))


def _with(rules: set[int] | None, number: int) -> set[int]:
    rules = rules or set()
    rules.add(number)
    return rules


def _without(rules: set[int] | None, number: int) -> set[int] | None:
    if rules:
        rules.discard(number)
    return rules or None
