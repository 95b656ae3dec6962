"""Finds the rules that a repeated delivery may still reach, as when it is redelivered after an edit."""

from weakref import WeakKeyDictionary

from conditions.index import RuleIndex
from reactor.engine.events.decider import Decider
from reactor.engine.events.feed import RunningFeed
from reactor.engine.live_rule import LiveRule
from reactor.rules.identity import digest
from reactor.store.records import DeliveryRecord
from reactor_core.parsing.json_text import dump

_KEY = "rule:"


class RuleEdits:
    """Keeps, in a feed's state, the text of each rule as a digest, and the last event before that text."""

    def __init__(self, decider: Decider) -> None:
        self._decider = decider
        self._recorded: WeakKeyDictionary[RuleIndex[LiveRule], int] = WeakKeyDictionary()

    def record(self, feed: RunningFeed) -> None:
        """Call it before each delivery that has an id. Unless a rule has changed, it costs one look-up."""
        index = feed.subscribers.index
        if self._recorded.get(index) == index.version:
            return
        self._recorded[index], state = index.version, feed.state
        for key in [key for key in state if key.startswith(_KEY) and key[len(_KEY) :] not in feed.rules]:
            feed.forget(key)
        for name, live in feed.rules.items():
            text = digest(dump(live.definition.document))
            if live in index and state.get(_KEY + name, [None])[0] != text:
                feed.remember(_KEY + name, [text, self._decider.last_event])

    def edited_since(self, feed: RunningFeed, earlier: DeliveryRecord) -> list[LiveRule]:
        """The rules that were edited or added after the delivery, and have started nothing for it."""
        started = earlier.started
        # A rule that started a run and has left may be here under another name.
        if started is None or not started <= feed.rules.keys():
            return []
        index, state = feed.subscribers.index, feed.state
        return [
            live
            for name, live in feed.rules.items()
            if name not in started and live in index and state[_KEY + name][1] >= earlier.event
        ]
