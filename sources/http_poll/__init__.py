"""The `http-poll` source."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import SplitResult, urlsplit

import anyio.to_thread
from pydantic import AfterValidator, Field, model_validator

from reactor_core import clock
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.fields import Method, PlainText, PositiveDuration
from reactor_core.http import Reply
from reactor_core.media import media_of
from reactor_core.parsing import json_text
from reactor_core.parsing.text import decode_text
from reactor_core.templates import JsonTemplate, Template, UrlTemplate, render_header, render_json, render_url
from sources.base import PACE_KEYS, Feed, SourceAccess
from sources.credentials import without_credentials
from sources.encoding import Encoding, encoding_warning
from sources.http_poll import pages
from sources.http_poll.politeness import conditional_headers, requested_wait
from sources.poll import Poll, off_loop_if_large
from sources.schedule.expression import DAY
from sources.templating import ENV_ONLY, source_scope

_RELATIVE_BASELINES = "relative_baselines"
"""A key of the state. Release 0.1.0 gave links as they were written, and the baselines still have those."""


class HttpPoll(Poll):
    """Requests a URL on a schedule."""

    kind: Literal["http-poll"] = "http-poll"
    url: Annotated[UrlTemplate, ENV_ONLY]
    method: Method | None = None
    headers: Annotated[dict[PlainText, Template], ENV_ONLY] = Field(default_factory=dict)
    body: Annotated[JsonTemplate, ENV_ONLY] = Field(None, alias="json")
    timeout: PositiveDuration = 30
    select: Annotated[PlainText, AfterValidator(pages.checked_selector)] | None = None
    each: bool = False
    encoding: Encoding = None

    uses_folder = False
    usual_meta: ClassVar = {"ok": True, "status": 200, "headers": {}, "elapsed": 0, "error": None}

    @model_validator(mode="after")
    def _each_has_select(self) -> Self:
        if self.each and self.select is None:
            raise InvalidInput('"each" lists the elements that "select" matches; add "select"')
        return self

    async def run(self, feed: Feed) -> None:
        poller = _Poller(self, feed)
        await self._poll(feed, poller.read_when_allowed)

    async def probe(self, feed: Feed) -> Reading:
        return (await _Poller(self, feed).read())[0]

    def describe(self) -> str:
        scheme, mark, rest = self.url.partition("://")
        host, slash, path = rest.partition("/")
        return f"{scheme}{mark}{host.rpartition('@')[2]}{slash}{path} is read, {self._schedule_words()}"

    def watched(self) -> Json:
        headers = without_credentials({name.lower(): value for name, value in self.headers.items()})
        headers.pop("user-agent", None)
        keys = self.model_dump(mode="json", exclude={*PACE_KEYS, "headers"}, exclude_defaults=True)
        return [self.kind, keys, sorted(headers.items())]

    def state_after_upgrade(self) -> Mapping[str, Json]:
        return {_RELATIVE_BASELINES: True} if self.each else {}

    def is_failed_read(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        return meta["status"] not in range(200, 300) or super().is_failed_read(payload, meta)

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess(urls=(self.url,))


class _Poller:
    """Makes the requests of one running source. It asks only for changes, and waits when told to."""

    def __init__(self, source: HttpPoll, feed: Feed) -> None:
        self._source = source
        self._feed = feed
        self._method = source.method or ("GET" if source.body is None else "POST")
        self._cached: tuple[dict[str, str], Reading] | None = None
        """The last good reading, and the headers that ask whether it is still true."""
        stored = feed.state.get("not_before")
        self._not_before: float | None = stored and clock.steady() + min(stored - clock.now(), DAY)
        """On the steady clock, so that a jump of the wall clock does not change the server's wait."""

    async def read_when_allowed(self) -> Reading:
        if self._not_before is not None:
            while (left := self._not_before - clock.steady()) > 0:
                await self._feed.sleep_until(clock.now() + left)
            self._not_before = None
            self._feed.forget("not_before")
        reading, retry_after = await self.read(converts_baselines=_RELATIVE_BASELINES in self._feed.state)
        if retry_after:
            self._not_before = clock.steady() + (wait := min(retry_after, DAY))
            self._feed.remember("not_before", clock.now() + wait)
        return reading

    async def read(self, *, converts_baselines: bool = False) -> tuple[Reading, float | None]:
        """The reading, and how long the server asks to be left alone."""
        started = time.monotonic()
        try:
            url, reply = await self._request()
        except Failure as error:
            return self._reading(None, Reply(0, {}, b"", time.monotonic() - started), str(error)), None
        wait = requested_wait(reply, clock.now())
        if reply.status == 304 and self._cached:
            last = self._cached[1]
            return replace(last, meta={**last.meta, "elapsed": round(reply.elapsed, 3)}), wait
        if self._source.select or pages.is_news_feed(reply.body):
            reading = await anyio.to_thread.run_sync(self._interpret, url, reply)
        else:
            reading = await off_loop_if_large(len(reply.body), lambda: self._interpret(url, reply))
        if reading.meta["ok"]:
            conditional = conditional_headers(reply) if self._method == "GET" else None
            self._cached = (conditional, reading) if conditional else None
            if converts_baselines:
                # The old form shows what is really new. The new form is then only learnt.
                self._feed.emit(await anyio.to_thread.run_sync(self._interpret, None, reply))
                self._feed.forget(_RELATIVE_BASELINES)
                reading = replace(reading, baseline=True)
        return reading, wait

    async def _request(self) -> tuple[str, Reply]:
        source, services = self._source, self._feed.services
        scope = source_scope(services.environment)
        headers, body = {}, None
        if source.body is not None:
            headers["content-type"] = "application/json"
            body = json_text.dump(render_json(source.body, scope))
        if self._cached:
            headers |= self._cached[0]
        headers |= {name.lower(): render_header(value, scope) for name, value in source.headers.items()}
        url = render_url(source.url, scope)
        reply = await services.http.request(
            self._method, url, headers=headers, body=body, timeout=source.timeout
        )
        return url, reply

    def _interpret(self, url: str | None, reply: Reply) -> Reading:
        """Without the `url` of the request, links stay as they are written."""
        source, media = self._source, media_of(reply.headers.get("content-type", ""))
        is_feed = reply.ok and pages.is_news_feed(reply.body)
        markup = media.is_markup or is_feed or source.select is not None
        decoded = decode_text(
            reply.body, declared=media.declared_charset, markup=markup, default=source.encoding
        )
        error = None if reply.ok else _refusal(reply)
        try:
            payload = self._payload(url, reply, decoded.text, is_feed=is_feed, is_json=media.is_json)
        except InvalidInput as problem:
            return self._reading(None, reply, error or str(problem))
        reading = self._reading(payload, reply, error)
        if reply.ok:
            reading.meta.update(encoding_warning(decoded, source.encoding))
        return reading

    def _payload(self, url: str | None, reply: Reply, text: str, *, is_feed: bool, is_json: bool) -> Json:
        limits = self._feed.services.limits
        if reply.ok and (selector := self._source.select):
            page_url = url and _without_user(reply.redirected_to or url).geturl()
            elements = pages.select_elements(text, selector, page_url, limits.body_size)
            if self._source.each:
                return elements
            if not elements:
                raise InvalidInput(f'"{selector}" matches nothing on the page')
            return "\n".join(element["text"] for element in elements)
        if is_feed:
            feed_url = (
                _without_user(url or "")._replace(query="", fragment="").geturl()
            )  # a query may be a secret
            return pages.read_news_feed(text, feed_url, limits.body_size)
        if reply.ok and is_json and text.lstrip().startswith(("{", "[")):
            # A body that was cut short is a failed read, and not a change.
            return json_text.parse(text, limits.json_depth)
        return json_text.payload_of(text, limits.json_depth)

    def _reading(self, payload: Json, reply: Reply, error: str | None) -> Reading:
        redact = self._feed.services.environment.redact
        meta = {
            "ok": error is None,
            "status": reply.status or None,
            "headers": without_credentials(reply.headers),
            "elapsed": round(reply.elapsed, 3),
            "error": error,
        }
        return Reading(redact(payload), redact(meta), recurs=True)


def _refusal(reply: Reply) -> str:
    wait = reply.retry_after(clock.now())
    asks = f", and asks for a wait of {format_duration(math.ceil(wait))}" if wait else ""
    return f"the server answered {reply.status}{asks}"


def _without_user(url: str) -> SplitResult:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2])
