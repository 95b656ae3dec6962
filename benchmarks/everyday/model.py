"""What should be true: the rules as their owner wrote them, and what is due for each match."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count

from benchmarks.bench import Invalid

_MARK = re.compile(rb"match-\d+")


class Kind(StrEnum):
    """What a rule listens to. Only `TICK` recurs."""

    HOOK = "hook"
    FOLDER = "folder"
    LOG = "log"
    LIST = "list"
    ONE_OFF = "one-off"
    TICK = "tick"


class Due(StrEnum):
    """How many runs may carry out a match."""

    ONE = "one run"
    AT_MOST_ONE = "at most one run"
    NONE = "no run"


@dataclass(eq=False)
class RuleModel:
    """One rule. Its `tag` stays the same through every edit, and names what it watches."""

    tag: str
    kind: Kind
    name: str
    file: str
    version: int = 0
    pace: int = 0
    work: int = 0
    guard: str = "queue"
    at: str = ""
    paused: bool = False
    served: bool = True
    broken: bool = False
    folder_away: bool = False
    edit_stored: bool = False
    """The daemon has surely stored its last edit. It must see two edits apart to tell what each one was."""
    matches: list["Match"] = field(default_factory=list)


@dataclass(eq=False)
class Match:
    """One thing that happened. Its `mark` is a word that travels from the source to the target."""

    mark: str
    rule: RuleModel
    due: Due
    step: int
    acknowledged: bool = False
    """It is a delivery that the daemon has taken."""
    run: str | None = None
    done_after_kills: int | None = None
    """Set when the target accepts it, to the number of kills until then."""

    @property
    def done(self) -> bool:
        return self.done_after_kills is not None


class Fault(Invalid):
    """A broken promise. With a rule, only that rule's history is of interest."""

    def __init__(self, text: str, rule: RuleModel | None = None) -> None:
        super().__init__(text)
        self.rule = rule


def marks_in(data: bytes) -> list[str]:
    return [mark.decode() for mark in _MARK.findall(data)]


class Model:
    """The rules and matches so far. It judges each request that reaches the target."""

    def __init__(self) -> None:
        self.rules: list[RuleModel] = []
        self.matches: dict[str, Match] = {}
        self.step = self.kills = self.ticks = 0
        self.numbers = count(1)
        self.clock_is_right = True
        """The wall clock has not jumped, or the daemon has had the time to follow it back."""
        self._slots: dict[str, str] = {}

    def add_rule(self, kind: Kind, name: str | None = None) -> RuleModel:
        tag = f"{kind}-{next(self.numbers)}"
        self.rules.append(rule := RuleModel(tag, kind, name or tag, f"{tag}.yaml"))
        return rule

    def retire(self, rule: RuleModel) -> None:
        """The owner has removed it for good, and so has given up what it had yet to do."""
        self.rules.remove(rule)
        for match in rule.matches:
            if match.due is Due.ONE:
                match.due = Due.AT_MOST_ONE

    def add_match(self, rule: RuleModel, due: Due = Due.ONE) -> Match:
        match = Match(f"match-{len(self.matches) + 1}", rule, due, self.step)
        self.matches[match.mark] = match
        rule.matches.append(match)
        return match

    def undone(self) -> list[Match]:
        matches = (match for rule in self.rules for match in rule.matches)
        return [match for match in matches if match.due is Due.ONE and not match.done]

    def clock_jumped(self) -> None:
        self.clock_is_right = False
        self._slots.clear()  # A schedule that follows the clock far back meets its slots again.

    def judge_tick(self, run: str, slot: str) -> None:
        self.ticks += 1
        if self.clock_is_right and (first := self._slots.setdefault(slot, run)) != run:
            raise Fault(f"the slot {slot} fired twice, as {first} and as {run}")

    def judge(self, mark: str, tag: str, run: str, *, accepted: bool) -> None:
        match = self.matches[mark]
        what = f"{mark} (of step {match.step})"
        if match.rule.tag != tag:
            raise Fault(f"{what} is for {match.rule.tag}, but {run} gave it to the work of {tag}", match.rule)
        if match.due is Due.NONE:
            raise Fault(f"{what} should start nothing, but started {run}", match.rule)
        if match.run not in (None, run):
            raise Fault(f"{what} fired twice, as {match.run} and as {run}", match.rule)
        # Only a kill can take the target's answer away before it is stored.
        if match.done_after_kills == self.kills:
            raise Fault(f"{what} was done, but {run} did it again", match.rule)
        match.run = run
        if accepted:
            match.done_after_kills = self.kills
