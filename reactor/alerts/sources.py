"""Notices about failing sources: one for a source, however many rules share it."""

from itertools import islice

from executor.excerpt import excerpt
from reactor.alerts.incidents import Incidents
from reactor.alerts.notice import Notice, rule_page
from reactor.alerts.queue import Notifier
from reactor.engine.events.feed import RunningFeed
from reactor.engine.events.feeds import Feeds
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.environment import Environment

_FAILURES_TO_ALERT = 3
_LONG_FAILURE_TIME = 300.0  # A source that reads seldom needs only two failures this far apart.
_MAX_NAMES_SHOWN = 3


class SourceMonitor:
    """Posts a notice when a source keeps failing, and another when it works again."""

    def __init__(
        self, *, feeds: Feeds, environment: Environment, state_store: StateStore, notifier: Notifier
    ) -> None:
        self._feeds, self._environment = feeds, environment
        self._failing = Incidents(state_store.state_map(Namespace.INCIDENTS, "sources"), notifier)
        self._first_failures: dict[str, float] = {}
        feeds.context.health_observers.append(self._health_changed)

    def poll(self, now: float) -> None:
        """Finds recoveries that no observer reports: after a restart or an edit, a source starts healthy."""
        self._failing.end_stable(now)
        if not self._failing.open:
            return
        feeds = {feed.key: feed for feed in self._feeds}
        for key, incident in list(self._failing.open.items()):
            feed = feeds.get(key) or self._feeds.of_rule.get(incident.about)
            if feed is None or (feed.key != key and feed.key in self._failing.open):
                self._failing.forget(key)
            elif feed.last_read is not None and not feed.failures:
                self._recovered(key, feed, now)

    def _health_changed(self, feed: RunningFeed) -> None:
        now = clock.now()
        if not feed.failures:
            self._first_failures.pop(feed.key, None)
            if feed.key in self._failing.open:
                self._recovered(feed.key, feed, now)
        elif feed.failures == 1:
            self._first_failures[feed.key] = now
        elif not feed.paused and feed.key not in self._failing.open and self._keeps_failing(feed, now):
            name, error = feed.primary_rule.name, excerpt(feed.error or "", self._environment, 1000)
            text = f"{feed.failures} reads in a row failed: {error}\nMore: reactor explain {name}"
            alert = Notice(f"{_subject(feed)} is failing", text, rule_page(name))
            self._failing.begin(feed.key, alert, now, about=name)

    def _keeps_failing(self, feed: RunningFeed, now: float) -> bool:
        return (
            feed.failures >= _FAILURES_TO_ALERT
            or now - self._first_failures.get(feed.key, now) >= _LONG_FAILURE_TIME
        )

    def _recovered(self, key: str, feed: RunningFeed, now: float) -> None:
        recovery = Notice(
            f"{_subject(feed)} works again", "A read succeeded.", rule_page(feed.primary_rule.name)
        )
        self._failing.end(key, recovery, now)


def _subject(feed: RunningFeed) -> str:
    names, others = ", ".join(islice(feed.rules, _MAX_NAMES_SHOWN)), len(feed.rules) - _MAX_NAMES_SHOWN
    return f"the source of {names}" + (f" and {others:,} more" if others > 0 else "")
