"""Notices for the daemon's owner, and how several of them become one message."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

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
    """The number of a run. The text is written at sending, if that run still awaits approval."""


@dataclass(frozen=True, slots=True)
class Message:
    """What is sent to an address: one notice, or a digest of several."""

    title: str
    text: str
    run: str | None = None
    """The id of the one run that it is about."""


def rule_page(name: str) -> str:
    return f"rules/{quote(name, safe='')}"


def link(site: str, page: str) -> str:
    """The line that leads to a page of the task centre. It says so if a phone could not open it."""
    if not site:
        return ""
    return f"{'On the computer that runs Reactor: ' * _is_loopback(site)}{site}/#/{page}"


def shown_notices(topic: Topic, notices: Sequence[Notice]) -> list[Notice]:
    """Every answer says something new. Of other notices with one title, the last tells the state."""
    return list(notices) if topic is Topic.ANSWERS else _last_of_each(notices)[-_SHOWN_IN_DIGEST:]


def compose(topic: Topic, notices: Sequence[Notice], left_out: int, site: str) -> Message:
    """`left_out` counts further notices, such as those that a full queue had no room for."""
    if len(notices) == 1 and not left_out:
        (notice,) = notices
        run = notice.page.removeprefix("runs/") if notice.page.startswith("runs/") else None
        return Message(f"Reactor: {notice.title}", _body(notice, site), run)
    shown = shown_notices(topic, notices)
    total = len(notices) + left_out
    parts = [f"{notice.title}\n{_body(notice, site)}" for notice in shown]
    if total > len(shown):
        parts.append(f"And {total - len(shown):,} more.\n{link(site, '')}".rstrip())
    noun = "notices" if topic in (Topic.DISK, Topic.INCIDENTS) else topic.value
    return Message(f"Reactor: {total:,} {noun}", "\n\n".join(parts))


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        if host.rpartition(".")[2] == "localhost":
            return True
        return (address := ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        return False


def _last_of_each(notices: Sequence[Notice]) -> list[Notice]:
    last: dict[str, Notice] = {}
    for notice in notices:
        last.pop(notice.title, None)
        last[notice.title] = notice
    return list(last.values())


def _body(notice: Notice, site: str) -> str:
    return f"{notice.text}\n{link(site, notice.page)}" if site and notice.page else notice.text
