"""Notices for the daemon's owner, and how several of them become one message."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote

_SHOWN_IN_DIGEST = 5


class Topic(StrEnum):
    """A kind of notice. Each has its own queue and rate, so that a flood of one does not delay another."""

    DISK = "disk"
    APPROVALS = "approvals"
    INCIDENTS = "incidents"
    ANSWERS = "answers"


@dataclass(frozen=True, slots=True)
class Notice:
    """One thing that the owner should know. The names of its fields are stored."""

    title: str
    text: str
    page: str = ""
    """A page of the task centre. The link is made at sending, as the daemon's address may have changed."""
    asking: int | None = None
    """The number of a run. The notice is dropped once that run no longer awaits approval."""


@dataclass(frozen=True, slots=True)
class Message:
    """What is sent to an address: one notice, or a digest of several."""

    title: str
    text: str


def rule_page(name: str) -> str:
    return f"rules/{quote(name, safe='')}"


def compose(topic: Topic, notices: Sequence[Notice], left_out: int, site: str) -> Message:
    """`left_out` counts the notices that a full queue had no room for."""
    if len(notices) == 1 and not left_out:
        return Message(f"Reactor: {notices[0].title}", _body(notices[0], site))
    # Every answer says something new. Of other notices with one title, the last tells the state.
    shown = list(notices) if topic is Topic.ANSWERS else _last_of_each(notices)[-_SHOWN_IN_DIGEST:]
    total = len(notices) + left_out
    parts = [f"{notice.title}\n{_body(notice, site)}" for notice in shown]
    if total > len(shown):
        parts.append(f"And {total - len(shown):,} more" + (f": {site}/" if site else "."))
    noun = "notices" if topic in (Topic.DISK, Topic.INCIDENTS) else topic.value
    return Message(f"Reactor: {total:,} {noun}", "\n\n".join(parts))


def _last_of_each(notices: Sequence[Notice]) -> list[Notice]:
    last: dict[str, Notice] = {}
    for notice in notices:
        last.pop(notice.title, None)
        last[notice.title] = notice
    return list(last.values())


def _body(notice: Notice, site: str) -> str:
    return f"{notice.text}\n{site}/#/{notice.page}" if site and notice.page else notice.text
