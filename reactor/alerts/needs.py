"""Notices about what needs the owner and belongs to no run: rules, their files, and the daemon's problems."""

from collections import defaultdict
from pathlib import PurePath
from typing import NamedTuple

from reactor.alerts.incidents import Incidents
from reactor.alerts.notice import Notice, Topic, rule_page
from reactor.alerts.queue import Notifier
from reactor.engine.needs import Need, NeedKind, Needs
from reactor.engine.problems import ProblemKind
from reactor.store.state import Namespace, StateStore
from reactor.words import sentence
from reactor_core.parsing.json_text import clip

_SHOWN_MISTAKES = 3


class _Wording(NamedTuple):
    """The titles of the notices about one kind of need. `{}` stands for its rule or file."""

    alert: str
    recovery: str = ""
    topic: Topic = Topic.INCIDENTS


# A suggestion is not urgent, and `RunMonitor` tells of a failing rule.
_WORDINGS: dict[NeedKind | ProblemKind, _Wording] = {
    NeedKind.MISTAKE: _Wording("{} has a mistake", "{} is in order again"),
    NeedKind.CONFIRMATION: _Wording("{} waits for confirmation", topic=Topic.APPROVALS),
    NeedKind.PAUSED: _Wording("{} is paused"),
    NeedKind.CANNOT_RUN: _Wording("{} cannot run"),
    ProblemKind.CHAT: _Wording("the chat has failed"),
    ProblemKind.CLOCK: _Wording("the clock has jumped"),
    ProblemKind.DAMAGE: _Wording("the database is damaged", topic=Topic.DISK),
    ProblemKind.DROPPED: _Wording("{} has dropped something"),
    ProblemKind.VANISHED: _Wording("{} is gone from its file"),
    ProblemKind.OUTAGE: _Wording("{} is slowed down"),
    ProblemKind.REFUSED_DELIVERY: _Wording("{} refuses deliveries"),
    ProblemKind.COMPARISON: _Wording("{} cannot compare its values"),
    ProblemKind.PLAIN_TEXT: _Wording("{} gets plain text in place of fields"),
    ProblemKind.ENCODING: _Wording("{} cannot read some letters"),
}
_STORED_NAMES = {NeedKind.MISTAKE.value: "files", NeedKind.CONFIRMATION.value: "unconfirmed"}


class NeedsMonitor:
    """Posts a notice when something enters the list of what needs the owner."""

    def __init__(self, *, needs: Needs, state_store: StateStore, notifier: Notifier) -> None:
        self._needs = needs
        self._incidents = {
            kind: Incidents(
                state_store.state_map(Namespace.INCIDENTS, _STORED_NAMES.get(kind, kind.value)),
                notifier,
                wording.topic,
            )
            for kind, wording in _WORDINGS.items()
        }
        self._seen_before: dict[str, set[str]] = defaultdict(set)

    def poll(self, now: float) -> None:
        """A need must come or go for two polls in a row: a file is often broken during a save."""
        present: defaultdict[str, defaultdict[str, list[Need]]] = defaultdict(lambda: defaultdict(list))
        for need in self._needs.of_rules():
            present[need.kind][need.file or need.rule or ""].append(need)
        for kind, incidents in self._incidents.items():
            found, before, wording = present[kind], self._seen_before[kind], _WORDINGS[kind]
            incidents.end_stable(now)
            for key in [key for key in found if key in before and key not in incidents.open]:
                incidents.begin(key, _alert(wording, found[key]), now)
            for key in incidents.open.keys() - found.keys() - before:
                if wording.recovery:
                    title = wording.recovery.format(PurePath(key).name)
                    incidents.end(key, Notice(title, f"No mistake is left in {key}."), now)
                else:
                    incidents.forget(key)
            self._seen_before[kind] = set(found)


def _alert(wording: _Wording, needs: list[Need]) -> Notice:
    need = needs[0]
    if need.file is None:
        text = "\n".join([sentence(need.text), *need.commands])
        page = rule_page(need.rule) if need.rule and need.kind is not ProblemKind.VANISHED else ""
        return Notice(wording.alert.format(need.rule or "the daemon"), text, page)
    lines = [clip(each.text, 500) for each in needs[:_SHOWN_MISTAKES]]
    if len(needs) > len(lines):
        lines.append(f"`reactor check` lists all {len(needs):,}.")
    lines.append("A rule that was live goes on as it was before the edit.")
    return Notice(wording.alert.format(PurePath(need.file).name), "\n".join(lines))
