"""Problems that belong to no run, such as a jump of the clock. They last until they end or are dismissed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from reactor.store.state import Namespace, StateStore
from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip

_MAX_TEXT_LENGTH = 1000


class ProblemKind(StrEnum):
    """The kinds of problem. The values are stored."""

    CHAT = "chat"
    """The service that the `chat` setting names refuses the daemon, or cannot be reached."""
    NOTIFY = "notify"
    """An address of the `notify` setting is malformed, or its last notice did not arrive."""
    CLOCK = "clock"
    DAMAGE = "damage"
    """A part of the database cannot be read."""
    DROPPED = "dropped"
    """Something was lost, or dropped at a limit."""
    VANISHED = "vanished"
    """A rule is no longer in the served files."""
    OUTAGE = "outage"
    """A rule's target is down, so its queue is slowed."""
    REFUSED_DELIVERY = "refused-delivery"
    FAILING = "failing"
    """A run of a schedule or a poll failed, and none has succeeded since."""
    COMPARISON = "comparison"
    """A condition meets values that it cannot compare."""
    PLAIN_TEXT = "plain-text"
    """A rule looks for fields, and its source gives plain text."""
    ENCODING = "encoding"
    """A source reads text that is not valid in the encoding that it uses."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One kind of problem of one rule, or of the daemon if `rule` is empty."""

    kind: ProblemKind
    rule: str
    text: str
    """That of the last report. It says what happened, and what to do."""
    count: int
    since: float
    last: float


class Problems:
    """The stored problems. Each rule has at most one of each kind and cause, so their number is bounded."""

    def __init__(self, state_store: StateStore, environment: Environment) -> None:
        self._state_store = state_store
        self._environment = environment
        self._by_rule = state_store.owners(Namespace.PROBLEMS)
        self.observers: list[Callable[[str], None]] = []
        """Called with the rule's name when a problem begins or ends."""

    def __iter__(self) -> Iterator[Problem]:
        return (problem for rule in self._by_rule for problem in self.of_rule(rule))

    def of_rule(self, rule: str) -> list[Problem]:
        stored: Mapping[str, Json] = self._by_rule.get(rule, {})
        return [Problem(ProblemKind(key.partition(":")[0]), rule, **fields) for key, fields in stored.items()]

    def has(self, kind: ProblemKind, *, rule: str = "") -> bool:
        return kind in self._by_rule.get(rule, ())

    def count(self, kind: ProblemKind, *, rule: str = "", cause: str = "") -> int:
        """The sum of the counts that were reported since the problem began."""
        stored: Mapping[str, Json] = self._by_rule.get(rule, {})
        fields = stored.get(_key(kind, cause))
        count: int = fields["count"] if fields else 0
        return count

    def report(
        self, kind: ProblemKind, text: str, now: float, *, rule: str = "", cause: str = "", count: int = 1
    ) -> None:
        """Begins a problem, or adds `count` to it. Each call asks for a commit.

        A problem with a `cause` does not replace the others of its kind, and lasts until it is dismissed.
        """
        stored, key = self._state_store.state_map(Namespace.PROBLEMS, rule), _key(kind, cause)
        before = stored.get(key)
        fields = {
            "text": clip(self._environment.redact(text), _MAX_TEXT_LENGTH),
            "count": count + (before["count"] if before else 0),
            "since": before["since"] if before else now,
            "last": now,
        }
        stored.put(key, fields)
        if not before:
            self._notify(rule)

    def resolve(self, kind: ProblemKind, *, rule: str = "") -> None:
        """Ends a problem. If there is none, this costs one look-up."""
        if self.has(kind, rule=rule):
            self._remove(kind.value, rule)

    def dismiss(self, rule: str) -> int:
        """Ends all problems of the rule, and returns their number. One whose cause remains will return."""
        keys = list(self._by_rule.get(rule, ()))
        for key in keys:
            self._remove(key, rule)
        return len(keys)

    def _remove(self, key: str, rule: str) -> None:
        stored = self._by_rule[rule]
        stored.remove(key)
        if not stored:
            self._state_store.discard(Namespace.PROBLEMS, rule)
        self._notify(rule)

    def _notify(self, rule: str) -> None:
        for observer in self.observers:
            observer(rule)


def _key(kind: ProblemKind, cause: str) -> str:
    return f"{kind}:{cause}" if cause else kind.value
