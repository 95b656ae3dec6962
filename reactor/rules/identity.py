"""What makes a rule the same rule after an edit, a rename, a move of its file, or an absence."""

import os
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote, unquote

from reactor.rules.definition import Definition, Origin
from reactor_core.parsing.json_text import dump
from sources.base import Source

_NOT_WORK = frozenset({"name", "description", "enabled", "source", "tests"})
_CACHE_SIZE = 64


class RuleIdentity(NamedTuple):
    """A summary of a rule, which is stored to compare the next version with. The order is stored too.

    The first three fields are inherited from earlier versions. The others describe this version.
    """

    key: str
    """Names its private folders and its own feed. It is the rule's first name, unless that was taken."""
    rule_id: str
    """Stored with its runs, as `LINEAGE.GENERATION`. An edit of both source and work begins a generation."""
    source_id: str
    """Stored with its baselines. It lasts as long as the rule watches the same thing."""
    settings_id: str
    """Changes with every key of the source."""
    origin: str
    watched: str
    senders: str
    work: str
    place: str
    """The path of its hook, or the file or folder that it reads."""
    base: str
    """The rule's folder, if `place` is a file or folder."""

    @classmethod
    def of(cls, definition: Definition) -> "RuleIdentity":
        """The identity of a rule that has no earlier version."""
        rule, provenance, workspace = definition.rule, definition.provenance, definition.workspace
        source, base = rule.source, provenance.base
        settings_id = _shared_digest(source.identity(rule.name, base, workspace))
        chosen = rule.workspace is not None or provenance.origin is not Origin.FILE
        path = source.watched_path(base, (workspace or base) if chosen else None)
        place = source.hook_path(rule.name) or str(path or "")
        watched, senders = _watched_and_senders(source)
        work = sorted(item for item in definition.document.items() if item[0] not in _NOT_WORK)
        return cls(
            key=rule.name,
            rule_id=_first_rule_id(watched, senders, place, provenance.origin is Origin.AGENT),
            source_id=settings_id,
            settings_id=settings_id,
            origin=provenance.origin.value,
            watched=watched,
            senders=senders,
            work=_shared_digest(dump(work)),
            place=place,
            base=str(base) if path else "",
        )

    @classmethod
    def unpack(cls, stored: str) -> "RuleIdentity":
        return cls(*(unquote(field, errors="surrogateescape") for field in stored.split(" ")))

    def pack(self) -> str:
        """One text, since a list of ten would take several times the memory."""
        return " ".join((*self[:-2], _quoted(self.place), _quoted(self.base)))

    @property
    def hook_path(self) -> str:
        return "" if self.base else self.place

    def relative_place(self) -> str:
        return os.path.relpath(self.place, self.base) if self.base else ""

    def watches_same_as(self, earlier: "RuleIdentity") -> bool:
        return self.watched == earlier.watched and (self.place == earlier.place or self._moved_from(earlier))

    def inheriting(self, earlier: "RuleIdentity", *, was_absent: bool, is_schedule: bool) -> "RuleIdentity":
        """This identity as the next version under a name, with what it keeps of the earlier one."""
        same_watch = self.watches_same_as(earlier)
        same_events = self.senders == earlier.senders and (same_watch or is_schedule)
        if (self.origin == Origin.AGENT) != (earlier.origin == Origin.AGENT) or (
            was_absent and not same_events
        ):
            return self._replace(key=earlier.key)
        rule_id = earlier.rule_id
        if not same_events and self.work != earlier.work:
            lineage, _, generation = rule_id.partition(".")
            rule_id = f"{lineage}.{int(generation) + 1}"
        source_id = earlier.source_id if same_watch else self.source_id
        return self._replace(key=earlier.key, rule_id=rule_id, source_id=source_id)

    def _moved_from(self, earlier: "RuleIdentity") -> bool:
        """Whether the earlier place is this one by another path, or has moved with the rule's folder."""
        if not (self.base and earlier.base):
            return False
        if os.path.realpath(self.place) == os.path.realpath(earlier.place):
            return True
        gone = not (os.path.lexists(earlier.base) or os.path.lexists(earlier.place))
        return gone and self.relative_place() == earlier.relative_place()


def same_lineage(rule_id: str, other: str) -> bool:
    """Whether both ids are those of one rule, however much it was edited."""
    return rule_id.partition(".")[0] == other.partition(".")[0]


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


# Many rules have parts in common. With these caches, they also share the work and the resulting texts.
_shared_digest = lru_cache(_CACHE_SIZE)(digest)
_source_digests: dict[int, tuple[Source, tuple[str, str]]] = {}
"""By the id of the source, since not every source has a hash. An entry keeps its source alive."""


def _watched_and_senders(source: Source) -> tuple[str, str]:
    if (known := _source_digests.get(id(source))) is None:
        if len(_source_digests) >= _CACHE_SIZE:
            _source_digests.clear()
        keys = source.watched(), [source.kind, source.senders()]
        watched, senders = (_shared_digest(dump(each)) for each in keys)
        known = _source_digests[id(source)] = source, (watched, senders)
    return known[1]


@lru_cache(_CACHE_SIZE)
def _first_rule_id(watched: str, senders: str, place: str, by_agent: bool) -> str:
    return f"{digest(dump([watched, senders, place, by_agent]))}.0"


@lru_cache(_CACHE_SIZE)
def _quoted(path: str) -> str:
    return quote(path, errors="surrogateescape")
