"""What a source is, and what the daemon gives it to work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Protocol

from reactor_core.config import Config, Registry, by_kind
from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from reactor_core.sandbox import Sandbox
    from reactor_core.services import Services
    from sources.watcher import Watcher

PACE_KEYS = frozenset({"every", "cron", "timezone", "timeout"})


class Feed(Protocol):
    """A running source's link to the daemon.

    Calls of `emit`, `remember` and `forget` with no `await` between them are stored in one transaction.
    """

    @property
    def services(self) -> "Services": ...

    @property
    def watcher(self) -> "Watcher":
        """The daemon's one file watcher."""

    @property
    def base(self) -> Path:
        """The folder that relative paths start from."""

    @property
    def workspace(self) -> Path:
        """Where commands run."""

    @property
    def sandbox(self) -> "Sandbox | None":
        """Set for a rule that an agent defined: its commands run in it, and its files stay inside."""

    @property
    def timezone(self) -> "ZoneInfo":
        """The zone of a schedule that names none."""

    @property
    def state(self) -> Mapping[str, Json]:
        """What `remember` has stored, across restarts. It is emptied when `watched` changes."""

    def remember(self, key: str, value: Json) -> None: ...

    def forget(self, key: str) -> None: ...

    def emit(self, reading: Reading) -> None:
        """Makes the reading an event. Readings keep their order."""

    def missed(self, count: int, latest: float) -> None:
        """Records times that passed without a run."""

    def lost(self, text: str) -> None:
        """Tells the owner of events that can no longer be had."""

    def note_health(self, error: str | None) -> None:
        """Records a failed read, or with None a good one, that gives no event."""

    def ready(self) -> None:
        """Says that changes from now on will be seen. Needed only with `prepares`."""

    async def stored(self) -> None:
        """Waits until all that was emitted is on disk. A busy source calls this between batches."""

    async def sleep_until(self, moment: float) -> float:
        """Waits until that time, also through a suspend, and returns the time then.

        If the clock jumps, a managed source's wait keeps its length, and any other source's ends early.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceAccess:
    """What a source uses. The allow-list judges it when an agent defines a rule with that source."""

    urls: tuple[str, ...] = ()
    """The web addresses that it requests, as written in the rule."""
    path: Path | None = None
    """The file or folder that it reads."""
    command_env: tuple[str, ...] = ()
    """The names of the variables that it sets for a command."""
    needs: tuple[str, ...] = ()
    """Things that the owner must always confirm, each in words that follow "The rule needs ..."."""


class SilenceReason(NamedTuple):
    """Why a source has had no event yet, and what a person can do about it."""

    text: str
    fix: str | None = None


class Source(Config):
    """A kind of source: its keys as fields, and its work in `run`.

    The other members describe the source, so that the daemon never asks for its kind. Each has a default
    that is safe for a source which only defines `run`.
    """

    kind: str

    shared: ClassVar[bool] = False
    """Rules with equal keys share one running source. One that joins later gets a `probe`."""
    prepares: ClassVar[bool] = False
    """The rule counts as live only once `run` has called `feed.ready()`."""
    managed: ClassVar[bool] = True
    """The daemon renders `env` in its keys, redacts its readings, and drops a repeated `delivery_id`.

    A source that does what it needs of this by itself turns it off, and its calls take a shorter way.
    """
    is_passive: ClassVar[bool] = False
    """It has no `run`. The daemon brings it the events that arrive at its `listen_address`."""
    is_schedule: ClassVar[bool] = False
    """It reads nothing and only tells the time, so `tick` can make up its events. A poll is no schedule."""
    uses_folder: ClassVar[bool] = True
    """What it reads may depend on the rule's folder, so equal keys in two folders are two sources."""
    may_write: ClassVar[bool] = True
    """If it uses the rule's folder, it may also write there, as a command can."""
    entity_is_file: ClassVar[bool] = False
    """Each reading is about one file. Its `entity` is `meta["path"]`, and `meta["name"]` is the last part."""
    fires_after_pause: ClassVar[bool] = False
    """A reading that will not recur waits for a paused rule to resume. Otherwise it is only a baseline."""
    usual_meta: ClassVar[Mapping[str, Json]] = {}
    """The `meta` of a good read. It fills in what a made-up reading leaves out."""

    # Reading

    async def run(self, feed: Feed) -> None:
        """Emits readings until cancelled. After an exception it is started again, with a growing delay."""

    async def probe(self, feed: Feed) -> Reading:
        """Reads once, with no effect on saved state."""
        raise InvalidInput(f"a {self.kind} source cannot be read on demand; wait for its first event")

    def is_typical(self, reading: Reading) -> bool:
        """Whether its other readings should have the same format, as a poll's do. A log's lines may not."""
        return reading.recurs

    # Words for people

    def describe(self) -> str:
        """The source in plain words, to follow "When ..."."""
        return f"the {self.kind} source has an event"

    def why_silent(self, rule: str, site: str) -> SilenceReason:
        """For a rule that has had no event and has no read due. `site` is the daemon's URL.

        The text may lack its full stop.
        """
        return SilenceReason(f"Its source has had no event yet. It waits until {self.describe()}")

    # Identity and address

    def identity(self, rule: str, base: Path, workspace: Path | None) -> bytes:
        """Equal for two rules whose sources are set up alike. A `workspace` of None is the private folder.

        Its digest is stored with events, state and delivery ids, so the answer for given keys must last.
        """
        text = self.kind + self.model_dump_json(exclude_defaults=True)
        if self.uses_folder:
            text += f"{base}\0{workspace or rule}"
        return text.encode(errors="surrogateescape")

    def watched(self) -> Json:
        """The keys that say what is watched, and not how. An edit of any other key keeps the rule's state."""
        return [self.kind, self.model_dump(mode="json", exclude=set(PACE_KEYS), exclude_defaults=True)]

    def watched_path(self, base: Path, workspace: Path | None) -> Path | None:
        """The file or folder that is part of what is watched. `workspace` is set if the rule chooses one."""
        return (workspace or base) if self.uses_folder else None

    def senders(self) -> Json:
        """The keys that say who may send it events."""
        return None

    def keeps_state_when_disabled(self, state: Mapping[str, Json]) -> bool:
        """True if a fresh start would repeat old events. By default it starts afresh when enabled."""
        return False

    def state_after_upgrade(self) -> Mapping[str, Json]:
        """What to add to its state when one of its rules has baselines from release 0.1.0."""
        return {}

    def reads_same_as(self, other: "Source") -> bool:
        """Whether the recorded events of `other` can stand in for its own, though the pace may differ.

        It compares keys alone. If `uses_folder` is set, the caller also compares the folders.
        """
        keys = type(self).model_fields.keys() - PACE_KEYS
        return other.kind == self.kind and all(getattr(other, key) == getattr(self, key) for key in keys)

    def hook_path(self, rule: str) -> str | None:
        """For a webhook, its URL's path after `/hooks`, with the slash in front: `/github/push`."""
        return None

    def followed_rules(self) -> tuple[str, ...]:
        """The names of the rules whose finished runs are its events."""
        return ()

    def followed_globs(self) -> tuple[str, ...]:
        """Patterns for the names of more such rules."""
        return ()

    def follows_status(self, status: str) -> bool:
        """Whether a run of a followed rule that ends with this status is an event."""
        return False

    def listen_address(self, rule: str) -> str | None:
        """Where a passive source listens. No rule's name begins with a slash, so the two sorts never meet."""
        return self.hook_path(rule)

    # Time

    def next_time(self, after: float, zone: "ZoneInfo", *, anchor: float) -> float | None:
        """When a schedule or a poll is next due, or None if never. An interval counts from `anchor`."""
        return None

    def next_times(self, after: float, zone: "ZoneInfo", count: int) -> list[float]:
        """Up to `count` coming times. An interval counts from `after`."""
        times: list[float] = []
        while len(times) < count:
            if (slot := self.next_time(times[-1] if times else after, zone, anchor=after)) is None:
                break
            times.append(slot)
        return times

    def one_off_time(self, zone: "ZoneInfo") -> float | None:
        """The time of a schedule that is due only once, also if that time has passed."""
        return None

    def most_per_day(self, zone: "ZoneInfo") -> int | None:
        """The most readings that a day can bring, where a schedule bounds them."""
        return None

    # Made-up readings, for tests, dry runs and runs by hand

    def sole_entity(self, base: Path) -> str:
        """The `entity` of all its readings, if they have but one: a made-up reading then gets it too."""
        return ""

    def sample_payload(self, given: Json) -> Json:
        """The payload for what a person gave, which may be text that the source would have parsed."""
        return given

    def is_failed_read(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        """Whether it would have set `ok` to false for this reading. `meta` has all keys of `usual_meta`."""
        return "ok" in self.usual_meta and bool(meta.get("error"))

    def tick(self, slot: float) -> Reading:
        """The reading that a schedule gives when it is due at `slot`. Call it only if `is_schedule`."""
        raise InvalidInput(f"a {self.kind} source is not a schedule; give a payload")

    # Runs and permissions

    def drops_if_conversation_closed(self) -> bool:
        """Whether a run's message to a closed conversation is dropped. Otherwise it waits there."""
        return False

    def can_self_trigger(self, *, with_agent: bool) -> bool:
        """Whether a reading counts towards a loop when the rule's own run may have written its file.

        `with_agent` says that the rule starts an agent. The file is the reading's `entity`.
        """
        return False

    def required_access(self, base: Path) -> SourceAccess | None:
        """What it uses, with relative paths starting from `base`. None means that it does not say.

        An agent's rule whose source does not say needs the owner's confirmation. Each class must answer
        for itself: an inherited answer counts as None.
        """
        return None


SOURCES: Registry[type[Source]] = Registry(
    "source",
    "reactor.sources",
    {
        "cron": "sources.schedule.cron:Cron",
        "http-poll": "sources.http_poll:HttpPoll",
        "command": "sources.command:Command",
        "file-watch": "sources.file_watch:FileWatch",
        "webhook": "sources.webhook:Webhook",
        "run": "sources.run:RunFinished",
    },
    Source,
)

AnySource = Annotated[Source, by_kind(SOURCES)]
