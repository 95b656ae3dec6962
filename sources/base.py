"""What a source is, and what the daemon gives it to work with."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar, Protocol

from reactor_core.config import Config, Registry, by_kind
from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading

if TYPE_CHECKING:
    from pathlib import Path
    from zoneinfo import ZoneInfo

    from reactor_core.sandbox import Sandbox
    from reactor_core.services import Services
    from sources.watcher import Watcher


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
    def base(self) -> "Path":
        """The folder that relative paths start from."""

    @property
    def workspace(self) -> "Path":
        """Where commands run."""

    @property
    def sandbox(self) -> "Sandbox | None":
        """Set for a rule that an agent defined: its commands run in it, and its files stay inside."""

    @property
    def timezone(self) -> "ZoneInfo":
        """The zone of a schedule that names none."""

    @property
    def state(self) -> Mapping[str, Json]:
        """What `remember` has stored, across restarts. Empty for a new, edited or resumed source."""

    def remember(self, key: str, value: Json) -> None: ...

    def forget(self, key: str) -> None: ...

    def emit(self, reading: Reading) -> None: ...

    def missed(self, count: int, latest: float) -> None:
        """Records times that passed without a run."""

    def ready(self) -> None:
        """Says that changes from now on will be seen. Needed only with `prepares`."""

    async def stored(self) -> None:
        """Waits until all that was emitted is on disk. A source with much to say calls this between lots."""

    async def sleep_until(self, moment: float) -> float:
        """Waits on the wall clock, through suspend and clock changes, and returns the time then."""


class Source(Config):
    """A kind of source: its keys as fields, and its work in `run`."""

    kind: str

    shared: ClassVar[bool] = False
    """Rules with equal keys share one running source. One that joins later gets a `probe`."""
    prepares: ClassVar[bool] = False
    """The rule counts as live only once `run` has called `feed.ready()`."""

    async def run(self, feed: Feed) -> None:
        """Emits readings until cancelled. After an exception it is started again, with a growing delay."""

    async def probe(self, feed: Feed) -> Reading:
        """Reads once, with no effect on saved state."""
        raise InvalidInput(f"a {self.kind} source cannot be read on demand; wait for its first event")

    def describe(self) -> str:
        """The source in plain words, to follow "When ..."."""
        return f"the {self.kind} source has an event"

    def sole_entity(self, base: "Path") -> str:
        """The `entity` of all its readings, if they have but one: a made-up reading then gets it too."""
        return ""

    def next_times(self, after: float, zone: "ZoneInfo", count: int) -> list[float]:
        """The coming times of a scheduled source."""
        return []

    def most_per_day(self, zone: "ZoneInfo") -> int | None:
        """The most readings that a day can bring, where a schedule bounds them."""
        return None


SOURCES: Registry[type[Source]] = Registry(
    "source",
    "reactor.sources",
    {
        "cron": "sources.cron:Cron",
        "http-poll": "sources.http_poll:HttpPoll",
        "command": "sources.command:Command",
        "file-watch": "sources.file_watch:FileWatch",
        "webhook": "sources.webhook:Webhook",
        "run": "sources.run:RunFinished",
    },
    Source,
)

AnySource = Annotated[Source, by_kind(SOURCES)]
