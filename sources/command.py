"""The `command` source: a command's output on a schedule, or line by line as it comes."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

import anyio
import anyio.lowlevel
from pydantic import Field, model_validator

from reactor_core.clock import format_duration
from reactor_core.errors import Failure, InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.fields import PlainText, PositiveDuration
from reactor_core.parsing.text import codec_named, decode_text
from reactor_core.processes import TimedOut
from reactor_core.templates import CommandLine, Template, render_command, render_text
from sources.base import Feed, SourceAccess
from sources.encoding import Encoding, encoding_warning
from sources.lines import cut_lines, line_readings, text_payload
from sources.poll import Poll, off_loop_if_large
from sources.templating import ENV_ONLY, source_scope
from sources.text_format import Format, Separator, check_format, csv_rows, sample_rows

_STDERR_SHOWN = 2000
_STDERR_SEARCHED = 64 * 1024
_FIRST_DELAY, _MAX_DELAY = 0.5, 60.0
_PROBE_TIMEOUT = 10
_TIMEOUT = 60


class Command(Poll):
    """Runs a command on a schedule, or with `stream` keeps it running and reads its lines."""

    kind: Literal["command"] = "command"
    command: Annotated[CommandLine, ENV_ONLY] = Field(alias="run")
    env: Annotated[dict[PlainText, Template], ENV_ONLY] = Field(default_factory=dict)
    timeout: PositiveDuration = _TIMEOUT
    stream: bool = False
    encoding: Encoding = None
    format: Format = None
    separator: Separator = None

    usual_meta: ClassVar = {"ok": True, "exit_code": 0, "stderr": "", "error": None}

    @model_validator(mode="after")
    def _keys_fit_a_stream(self) -> Self:
        check_format(self.format, self.separator, stream=self.stream)
        if self.stream and (self.every, self.cron, self.timeout) != (None, None, _TIMEOUT):
            raise InvalidInput('a stream runs all the time, so it takes no "every", "cron" or "timeout"')
        return self

    async def run(self, feed: Feed) -> None:
        if not self.stream:
            await self._poll(feed, lambda: self._read(feed))
            return
        delay = _FIRST_DELAY
        while True:
            started = time.monotonic()
            await self._follow(feed, feed.emit)
            if time.monotonic() - started > _MAX_DELAY:
                delay = _FIRST_DELAY
            await anyio.sleep(delay)
            delay = min(delay * 2, _MAX_DELAY)

    async def probe(self, feed: Feed) -> Reading:
        if not self.stream:
            return await self._read(feed)
        readings: list[Reading] = []
        with anyio.move_on_after(_PROBE_TIMEOUT) as waiting:

            def take(reading: Reading) -> None:
                readings.append(reading)
                waiting.cancel()

            await self._follow(feed, take)
        if not readings:
            raise InvalidInput(f"the command printed no line within {format_duration(_PROBE_TIMEOUT)}")
        return readings[0]

    def describe(self) -> str:
        text = self.command if isinstance(self.command, str) else " ".join(self.command)
        shown = f"`{shorten(text, 80, placeholder='…')}`"
        return f"{shown} prints a line" if self.stream else f"{shown} is run, {self._schedule_words()}"

    def watched_path(self, base: Path, workspace: Path | None) -> Path | None:
        return workspace

    def next_time(self, after: float, zone: ZoneInfo, *, anchor: float) -> float | None:
        return None if self.stream else super().next_time(after, zone, anchor=anchor)

    def most_per_day(self, zone: ZoneInfo) -> int | None:
        return None if self.stream else super().most_per_day(zone)

    def is_failed_read(self, payload: Json, meta: Mapping[str, Json]) -> bool:
        return (meta["exit_code"] != 0 and payload in (None, "")) or super().is_failed_read(payload, meta)

    def sample_payload(self, given: Json) -> Json:
        return sample_rows(given, self.separator) if self.format else given

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess(command_env=tuple(self.env))

    def _render(self, feed: Feed) -> tuple[Sequence[str], dict[str, str]]:
        scope = source_scope(feed.services.environment)
        argv, values = render_command(self.command, scope)
        return argv, {name: render_text(value, scope) for name, value in self.env.items()} | values

    async def _read(self, feed: Feed) -> Reading:
        try:
            argv, env = self._render(feed)
            done = await feed.services.processes.run(
                argv, cwd=feed.workspace, env=env, timeout=self.timeout, sandbox=feed.sandbox
            )
        except Failure as failure:
            stderr = failure.stderr if isinstance(failure, TimedOut) else b""
            return Reading(None, _meta(feed, None, stderr, str(failure)), recurs=True)

        def interpret() -> Reading:
            decoded = decode_text(done.stdout, default=self.encoding)
            text = decoded.text.replace("\r\n", "\n").strip()
            error = f"the command exited with {done.exit_code}" if done.exit_code and not text else None
            try:
                payload = self._payload(decoded.text if self.format else text, feed)
            except InvalidInput as problem:
                payload, error = None, str(problem)
            meta = _meta(feed, done.exit_code, done.stderr, error) | encoding_warning(decoded, self.encoding)
            return Reading(payload, meta, recurs=True)

        return await off_loop_if_large(len(done.stdout), interpret)

    def _payload(self, text: str, feed: Feed) -> Json:
        if self.format:
            return feed.services.environment.redact(csv_rows(text, self.separator, feed.services.limits))
        return text_payload(text, feed.services)

    async def _follow(self, feed: Feed, emit: Callable[[Reading], None]) -> None:
        """Runs a streaming command once. Its exit is a failed read."""
        stderr = bytearray()
        try:
            argv, env = self._render(feed)
            opened = feed.services.processes.open(argv, cwd=feed.workspace, env=env, sandbox=feed.sandbox)
            async with opened as child, anyio.create_task_group() as tasks:
                child.stdin.close()
                tasks.start_soon(child.keep_stderr, stderr)
                await _read_lines(feed, child.stdout, emit, self.encoding)
                exit_code = await child.wait()
                tasks.cancel_scope.deadline = anyio.current_time() + 1  # a leftover child may hold stderr
        except Failure as failure:
            emit(Reading(None, _meta(feed, None, b"", str(failure))))
        else:
            emit(Reading(None, _meta(feed, exit_code, stderr, f"the command exited with {exit_code}")))


async def _read_lines(
    feed: Feed, stdout: asyncio.StreamReader, emit: Callable[[Reading], None], encoding: str | None
) -> None:
    meta, codec = _meta(feed, None, b"", None), codec_named(encoding or "utf-8")
    unread, skipping, ended = bytearray(), False, False
    while not ended:
        chunk = await stdout.read(64 * 1024)
        ended = not chunk
        unread += chunk or "\n".encode(codec)
        while (cut := cut_lines(unread, skipping, codec)).used:
            del unread[: cut.used]
            skipping = cut.skipping
            for reading in line_readings(cut.lines, meta, feed.services, encoding=encoding):
                emit(reading)
            await feed.stored()
            await anyio.lowlevel.checkpoint()


def _meta(feed: Feed, exit_code: int | None, stderr: bytes | bytearray, error: str | None) -> dict[str, Json]:
    redact = feed.services.environment.redact
    # Redacted before it is cut, so that no half of a secret stays.
    shown = redact(stderr[-_STDERR_SEARCHED:].decode(errors="replace")).strip()[-_STDERR_SHOWN:]
    if error and shown:
        error = f"{error}: {shown.splitlines()[-1][-200:]}"
    return {"ok": error is None, "exit_code": exit_code, "stderr": shown, "error": redact(error)}
