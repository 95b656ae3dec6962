"""Events as JSON lines: each a bare payload, or `{"time", "payload", "meta"}`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from reactor.engine.live_rule import LiveRule
from reactor.insight.samples import Sampler
from reactor.store.event_reader import ReplayedEvent
from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import parse

_ENVELOPE = frozenset({"time", "payload", "meta"})
_SHOWN_EVENT = _ENVELOPE | {"id"}  # as `status --json` and `trace --json` give one
_MAX_SECONDS = 32_503_680_000  # The year 3000. A larger number counts milliseconds.
_JQ_HINTS = {"[": "which `jq -c '.[]'` makes of a list", "{": "which `jq -c .` makes of indented JSON"}

NumberedValues = Iterable[tuple[int, Json]]


def parsed_lines(lines: Iterable[str], name: str) -> NumberedValues:
    for number, line in enumerate(lines, 1):
        if text := line.strip().removeprefix("\ufeff"):
            try:
                yield number, parse(text)
            except InvalidInput as error:
                cause = str(error).replace("at line 1 column", "at column")
                fix = _JQ_HINTS.get(text, "with text in double quotes")
                raise InvalidInput(
                    f"{name}:{number}: {cause}; each line must be one JSON value, {fix}"
                ) from None


class GivenEvents:
    """The events that a person gives to a backtest.

    One without a time follows the one before it at the source's own pace, or else after a second.
    """

    def __init__(self, live: LiveRule, zone: ZoneInfo, name: str, now: float) -> None:
        self._sampler, self._source = Sampler(live), live.definition.rule.source
        self._zone, self._name, self._now = zone, name, now
        self._without_time = 0
        self._first_ambiguous_line: int | None = None

    def arrivals(self, values: NumberedValues) -> Iterator[ReplayedEvent]:
        last: float | None = None
        for number, value in values:
            try:
                time, payload, meta = self._unwrap(number, value)
                if time is None:
                    self._without_time += 1
                    time = self._now if last is None else self._next(last)
                elif last is not None and time < last:
                    raise InvalidInput(
                        f"its time, {rfc3339(time)}, is before that of the event above, {rfc3339(last)}; "
                        "give every event a time, and put the oldest first"
                    )
            except InvalidInput as error:
                raise InvalidInput(f"{self._name}:{number}: {error}") from None
            last = time
            yield ReplayedEvent(time, self._sampler.reading(payload, meta), f"line {number}")

    def notes(self) -> list[str]:
        notes = []
        if self._without_time > 1:
            pace = "at the source's own pace" if self._sampler.recurs else "a second apart"
            notes.append(f"Events without a time are taken to come {pace}.")
        if line := self._first_ambiguous_line:
            notes.append(f'Line {line} has other keys beside "payload", so all of it counts as the payload.')
        return notes

    def _next(self, last: float) -> float:
        due = self._source.next_time(last, self._zone, anchor=self._now) if self._sampler.recurs else None
        return due or last + 1

    def _unwrap(self, number: int, value: Json) -> tuple[float | None, Json, dict[str, Json] | None]:
        if not isinstance(value, dict) or not ("payload" in value or value.keys() == {"time", "meta"}):
            return None, value, None
        if not (value.keys() <= _ENVELOPE or value.keys() == _SHOWN_EVENT):
            self._first_ambiguous_line = self._first_ambiguous_line or number
            return None, value, None
        time, meta = value.get("time"), value.get("meta")
        if not isinstance(meta, dict | None):
            raise InvalidInput(
                '"meta" must be an object; to mean this line as a payload, put it in "payload"'
            )
        return None if time is None else self._parse_time(time), value.get("payload"), meta

    def _parse_time(self, time: Json) -> float:
        try:
            if type(time) in (int, float):
                seconds = float(time if time < _MAX_SECONDS else time / 1000)
            else:
                moment = datetime.fromisoformat(time.strip().upper())
                seconds = (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        except (ValueError, AttributeError, OverflowError):
            seconds = -1
        if not 0 <= seconds < _MAX_SECONDS:
            raise InvalidInput('"time" must be like "2030-06-01T09:00:00Z", or the seconds since 1970')
        return seconds
