"""Makes the requests of an `http-poll` source, and turns the replies into readings."""

import math
import time
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

import anyio.to_thread

from reactor_core import clock
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.http import Reply
from reactor_core.media import media_of
from reactor_core.parsing import json_text
from reactor_core.parsing.text import decode_text
from reactor_core.templates import render_header, render_json, render_url
from sources.base import Feed
from sources.credentials import without_credentials
from sources.encoding import ENCODING_WARNING, encoding_warning
from sources.http_poll.keys import HttpPollKeys, without_login
from sources.http_poll.pages import is_news_feed, read_news_feed, select_elements
from sources.http_poll.pagination import PageRequest, failed, follow, joined, joined_readings, next_link
from sources.http_poll.politeness import conditional_headers, requested_wait
from sources.poll import off_loop_if_large
from sources.schedule.expression import DAY
from sources.templating import source_scope
from sources.text_format import csv_rows

RELATIVE_BASELINES = "relative_baselines"
"""A key of the state. Release 0.1.0 gave links as they were written, and the baselines still have those."""


class _Page(NamedTuple):
    """One reply as a reading."""

    reading: Reading
    size: int = 0
    link: str | None = None
    """To the next page."""
    redirected_to: str | None = None


class Poller:
    """Makes the requests of one running source. It asks only for changes, and waits when told to."""

    def __init__(self, source: HttpPollKeys, feed: Feed) -> None:
        self._source = source
        self._feed = feed
        self._method = source.method or ("GET" if source.body is None else "POST")
        self._cached: dict[tuple[str, int], tuple[str, dict[str, str], _Page]] = {}
        """By URL and page: its address, the headers that ask if it has changed, and its last good reply."""
        self._wait = 0.0
        """How long the server has asked to be left alone, in the latest reading."""
        self._size = 0
        """The bytes of all pages of the latest reading."""
        stored = feed.state.get("not_before")
        self._not_before: float | None = stored and clock.steady() + min(stored - clock.now(), DAY)
        """On the steady clock, so that a jump of the wall clock does not change the server's wait."""
        self._earlier_error: str | None = feed.state.get("error")
        """The error of the read that began the wait, if that read was before a restart or an edit."""

    async def read_when_allowed(self) -> Reading:
        if self._not_before is not None:
            if self._earlier_error:
                self._feed.note_health(self._earlier_error)
            while (left := self._not_before - clock.steady()) > 0:
                await self._feed.sleep_until(clock.now() + left)
            self._not_before = self._earlier_error = None
            self._feed.forget("not_before")
            self._feed.forget("error")
        reading = await self.read(converts_baselines=RELATIVE_BASELINES in self._feed.state)
        if self._wait:
            self._not_before = clock.steady() + (wait := min(self._wait, DAY))
            self._feed.remember("not_before", clock.now() + wait)
            if error := reading.meta["error"]:
                self._feed.remember("error", error)
        return reading

    async def read(self, *, converts_baselines: bool = False) -> Reading:
        started, self._wait, self._size = time.monotonic(), 0, 0
        if len(urls := self._source.url) == 1:
            return await self._read_url(urls[0], converts_baselines=converts_baselines)
        readings: list[Reading] = []
        for number, url in enumerate(urls, 1):
            readings.append(reading := await self._read_url(url))
            if reading.meta["ok"] and self._size > self._feed.services.limits.body_size:
                return failed(reading, "the URLs together give more than limits.body_size; read fewer")
            if not reading.meta["ok"]:
                name = self._feed.services.environment.redact(_host_of(url))
                return failed(reading, f"URL {number} ({name}): {reading.meta['error']}")
        return joined_readings(readings, time.monotonic() - started)

    async def _read_url(self, url: str, *, converts_baselines: bool = False) -> Reading:
        started = time.monotonic()
        try:
            request, body = self._first_request(url)
            page = await self._read_page((url, 1), request, body, converts_baselines=converts_baselines)
        except Failure as error:
            return self._reading(None, Reply(0, {}, b"", time.monotonic() - started), str(error))
        self._size += page.size
        if self._source.pages == 1 or not page.reading.meta["ok"]:
            return page.reading
        payload, meta = await self._read_further_pages(url, request, page)
        meta = page.reading.meta | meta | {"elapsed": round(time.monotonic() - started, 3)}
        if not meta["ok"]:
            self._cached.clear()  # A remembered link may be the cause.
        return replace(page.reading, payload=payload, meta=meta)

    async def _read_further_pages(
        self, url: str, request: PageRequest, page: _Page
    ) -> tuple[Json, dict[str, Json]]:
        """The joined payload, and what to change in `meta`. If a page fails, there is no payload."""
        services = self._feed.services
        payloads, urls = [page.reading.payload], {request.url}
        warning: dict[str, Json] = {}
        try:
            while page.link is not None and len(payloads) < self._source.pages:
                request = follow(request, page.redirected_to, page.link)
                if request.url in urls:
                    raise InvalidInput('its link leads back to an earlier page; lower "pages"')
                urls.add(request.url)
                page = await self._read_page((url, len(payloads) + 1), request)
                if not (meta := page.reading.meta)["ok"]:
                    return None, meta | {"error": f"page {len(payloads) + 1}: {meta['error']}"}
                self._size += page.size
                if self._size > services.limits.body_size:
                    raise InvalidInput('the pages together are larger than limits.body_size; lower "pages"')
                if ENCODING_WARNING in meta:
                    warning[ENCODING_WARNING] = meta[ENCODING_WARNING]
                payloads.append(page.reading.payload)
        except (Failure, InvalidInput) as error:
            cause = services.environment.redact(f"page {len(payloads) + 1}: {error}")
            return None, {"ok": False, "error": cause}
        try:
            return joined(payloads), warning | {"pages": len(payloads), "truncated": page.link is not None}
        except InvalidInput as error:
            return None, {"ok": False, "error": str(error)}

    async def _read_page(
        self,
        key: tuple[str, int],
        request: PageRequest,
        body: bytes | None = None,
        *,
        converts_baselines: bool = False,
    ) -> _Page:
        source, url = self._source, request.url
        cached = self._cached.get(key)
        _, conditional, last = cached if cached and cached[0] == url else (url, {}, None)
        reply = await self._feed.services.http.request(
            self._method, url, headers={**conditional, **request.headers}, body=body, timeout=source.timeout
        )
        self._wait = max(self._wait, requested_wait(reply, clock.now()))
        links = reply.headers.get("link") if source.pages > 1 else None
        link = next_link(links) if links else None
        if reply.status == 304 and last:
            meta = {**last.reading.meta, "elapsed": round(reply.elapsed, 3)}
            return last._replace(reading=replace(last.reading, meta=meta), link=link if links else last.link)
        if source.select or is_news_feed(reply.body):
            reading = await anyio.to_thread.run_sync(self._interpret, url, reply)
        else:
            reading = await off_loop_if_large(len(reply.body), lambda: self._interpret(url, reply))
        page = _Page(reading, len(reply.body), link, reply.redirected_to)
        if not reading.meta["ok"]:
            return page
        # The last page can get a successor while it stays the same, and a 304 need not say so.
        may_ask = self._method == "GET" and (source.pages == 1 or link is not None)
        if may_ask and (conditional := conditional_headers(reply)):
            self._cached[key] = url, conditional, page
        else:
            self._cached.pop(key, None)
        if converts_baselines:
            # The old form shows what is really new. The new form is then only learnt.
            self._feed.emit(await anyio.to_thread.run_sync(self._interpret, None, reply))
            self._feed.forget(RELATIVE_BASELINES)
            return page._replace(reading=replace(reading, baseline=True))
        return page

    def _first_request(self, url: str) -> tuple[PageRequest, bytes | None]:
        source, scope = self._source, source_scope(self._feed.services.environment)
        headers, body = {}, None
        if source.body is not None:
            headers["content-type"] = "application/json"
            body = json_text.dump(render_json(source.body, scope))
        headers |= {name.lower(): render_header(value, scope) for name, value in source.headers.items()}
        return PageRequest(render_url(url, scope), headers), body

    def _interpret(self, url: str | None, reply: Reply) -> Reading:
        """Without the `url` of the request, links stay as they are written."""
        source, media = self._source, media_of(reply.headers.get("content-type", ""))
        is_feed = reply.ok and is_news_feed(reply.body)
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
        if reply.ok and self._source.format:
            return csv_rows(text, self._source.separator, limits)
        if reply.ok and (selector := self._source.select):
            page_url = url and _without_user(reply.redirected_to or url).geturl()
            elements = select_elements(text, selector, page_url, limits.body_size)
            if self._source.each:
                return elements
            if not elements:
                raise InvalidInput(f'"{selector}" matches nothing on the page')
            return "\n".join(element["text"] for element in elements)
        if is_feed:
            # A query may be a secret.
            feed_url = _without_user(url or "")._replace(query="", fragment="").geturl()
            return read_news_feed(text, feed_url, limits.body_size)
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


def _host_of(template: str) -> str:
    """A path or a query may be a secret."""
    return without_login(template).split("://", 1)[-1].partition("/")[0].partition("?")[0]
