"""The `http-poll` source."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal

from reactor_core.event import Json, Reading
from sources.base import PACE_KEYS, Feed, SourceAccess
from sources.credentials import without_credentials
from sources.http_poll.keys import HttpPollKeys, without_login
from sources.http_poll.poller import RELATIVE_BASELINES, Poller
from sources.text_format import sample_rows


class HttpPoll(HttpPollKeys):
    """Requests a URL, or several whose lists are joined, on a schedule."""

    kind: Literal["http-poll"] = "http-poll"

    uses_folder = False
    usual_meta: ClassVar = {"ok": True, "status": 200, "headers": {}, "elapsed": 0, "error": None}

    async def run(self, feed: Feed) -> None:
        # Thousands that waited inside their first requests would make the next garbage collections long.
        await feed.services.http.warm()
        poller = Poller(self, feed)
        await self._poll(feed, poller.read_when_allowed)

    async def probe(self, feed: Feed) -> Reading:
        return await Poller(self, feed).read()

    def describe(self) -> str:
        verb = "is" if len(self.url) == 1 else "are"
        return f"{' and '.join(map(without_login, self.url))} {verb} read, {self._schedule_words()}"

    def watched(self) -> Json:
        headers = without_credentials({name.lower(): value for name, value in self.headers.items()})
        headers.pop("user-agent", None)
        keys = self.model_dump(mode="json", exclude={*PACE_KEYS, "headers"}, exclude_defaults=True)
        return [self.kind, keys, sorted(headers.items())]

    def state_after_upgrade(self) -> Mapping[str, Json]:
        return {RELATIVE_BASELINES: True} if self.each else {}

    def is_failed_read(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        return meta["status"] not in range(200, 300) or super().is_failed_read(payload, meta)

    def sample_payload(self, given: Json) -> Json:
        return sample_rows(given, self.separator) if self.format else given

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess(urls=self.url)
