"""`Reactor`: the daemon as an object, whose methods are the operations."""

import asyncio
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from reactor.daemon import open_daemon
from reactor.embed.daemon_task import DaemonTask
from reactor.embed.records import Diff, Emitted, Rule, Run
from reactor.engine.runs.run import Run as OpenRun
from reactor.home import Home
from reactor.operations import changes, definitions, needs, replies, retries, rules, runs, transcripts
from reactor.operations.base import Call, wait_until_stored
from reactor.operations.spend import spend_report
from reactor.permissions.ownership import Caller, Role
from reactor.rules.dump import dump_document
from reactor.runtime import Runtime
from reactor.settings import load_settings
from reactor.store.records import OPEN, Status, run_number
from reactor_core.errors import Conflict, InvalidInput, TooLarge, did_you_mean
from reactor_core.event import Json, Reading
from reactor_core.limits import Limits
from reactor_core.parsing.documents import decode
from reactor_core.parsing.json_text import dump, parse, undump

P = ParamSpec("P")
T = TypeVar("T")


class Reactor:
    """The daemon inside a running asyncio program: `async with Reactor("rules/", home=...) as app`.

    `paths` are rule files and folders to serve. Other keywords are settings, such as `port` or `notify`.
    """

    def __init__(
        self,
        *paths: str | PathLike[str],
        home: str | PathLike[str] | None = None,
        http: bool = False,
        **settings: Any,
    ) -> None:
        self._home = Home.find(None if home is None else Path(home))
        self._settings = load_settings(self._home, **settings)
        self._paths, self._http = [Path(path) for path in paths], http
        self._daemon_task: DaemonTask | None = None
        self._waits: dict[int, set[asyncio.Future[None]]] = {}

    async def __aenter__(self) -> Self:
        daemon = open_daemon(self._home, self._settings, self._paths, http=self._http)
        self._daemon_task = task = DaemonTask(self._home.path, daemon)
        await task.started()
        task.runtime.runs.observers.append(self._run_changed)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._daemon.stop()

    @property
    def url(self) -> str | None:
        """Where HTTP is served, with `http=True`."""
        return self._daemon.runtime.url

    async def define(self, rule: str | Path | Mapping[str, Json] | list[Json]) -> list[Rule]:
        """Stores rules in the home, replacing those of the same names: YAML text, a file, or plain data."""
        file, base = "rule", Path.cwd()
        if isinstance(rule, Path):
            file, base = str(rule), rule.absolute().parent
            text = decode(await asyncio.to_thread(rule.read_bytes), self._settings.limits.rule_file_size)
        else:
            text = (
                rule if isinstance(rule, str) else dump_document(_stored_form(rule, self._settings.limits)[0])
            )
        views = await self._call(definitions.define_rules, text, file, base)
        return [Rule.model_validate(view) for view in views]

    async def emit(
        self, path: str, payload: Json, *, meta: Mapping[str, Json] | None = None, id: str | None = None
    ) -> Emitted:
        """Gives an event to the webhook rules on `path`, and returns once it is on disk.

        A second event with the same `id` starts nothing.
        """
        limits = self._settings.limits
        payload, encoded = _stored_form(payload, limits)
        about = {"headers": {}, "query": {}, **(_stored_form(meta, limits)[0] if meta else {})}
        reading = Reading(payload, about, delivery_id=id, encoded=encoded)

        async def deliver(runtime: Runtime) -> Emitted:
            intake = runtime.webhooks
            while not (receipt := await intake.deliver(reading, list(intake.listeners(path)))):
                pass
            started = tuple(receipt.runs or ())
            return Emitted(event_id=receipt.event_id, runs=started, duplicate=receipt.runs is None)

        return await self._daemon.run(deliver)

    async def wait(self, run: str, *statuses: Status | str) -> Run:
        """The run, once it has ended or has one of `statuses`. Bound the wait with `asyncio.timeout`."""
        number, wanted = run_number(run), set(map(_status, statuses))

        async def read(runtime: Runtime) -> Run:
            await wait_until_stored(runtime)
            return Run.model_validate(await runs.run_with_change(runtime, await runs.find_run(runtime, run)))

        while True:
            live = self._daemon.runtime.runs.open.get(number)
            if live and live.status not in wanted:
                await self._next_change(number)
            elif (found := await self._daemon.run(read)).status in wanted or found.status not in OPEN:
                return found

    async def rules(self) -> list[Rule]:
        return [Rule.model_validate(view) for view in await self._call(rules.list_rules)]

    async def status(self, rule: str) -> dict[str, Json]:
        """All that `reactor status --json` gives."""
        return _as_json(await self._call(rules.rule_status, rule))

    async def pause(self, rule: str) -> Rule:
        return Rule.model_validate(await self._call(rules.pause_rule, rule))

    async def resume(self, rule: str) -> Rule:
        return Rule.model_validate(await self._call(rules.resume_rule, rule))

    async def remove(self, rule: str) -> None:
        await self._call(definitions.remove_rule, rule)

    async def run(self, rule: str, payload: Json = None) -> Run:
        """Starts a run now, past the rule's conditions but through its guards."""
        payload = _stored_form(payload, self._settings.limits)[0]
        return Run.model_validate(await self._call(rules.run_rule, rule, payload))

    async def history(
        self,
        rule: str | None = None,
        *,
        status: Status | str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        limit: int = 50,
    ) -> list[Run]:
        """Newest first. `since` and `until` take a date, a time or a duration such as "12h"."""
        if limit < 1:
            raise InvalidInput("limit must be at least 1")
        wanted = None if status is None else _status(status)
        start, end = (None if each is None else str(each) for each in (since, until))
        views = await self._call(
            runs.list_runs, rule=rule, status=wanted, since=start, until=end, limit=limit
        )
        return [Run.model_validate(view) for view in views]

    async def spend(self, since: str | date = "7d") -> dict[str, Json]:
        """All that `reactor spend --json` gives: runs, tokens and cost, by rule and by day."""
        return _as_json(await self._call(spend_report, since=str(since)))

    async def trace(self, run: str) -> dict[str, Json]:
        """All that `reactor trace --json` gives; under `approval`, what a waiting run would do."""
        return _as_json(await self._call(runs.run_trace, run))

    async def transcript(self, run: str) -> dict[str, Json]:
        """All that the run's agent was told, said and did, as `reactor transcript --json` gives it."""
        return _as_json(await self._call(transcripts.run_transcript, run))

    async def approve(self, run: str) -> Run:
        return Run.model_validate(await self._call(runs.approve_run, run))

    async def reject(self, run: str, why: str = "") -> Run:
        return Run.model_validate(await self._call(runs.reject_run, run, why))

    async def cancel(self, run: str) -> Run:
        return Run.model_validate(await self._call(runs.cancel_run, run))

    async def retry(self, run: str) -> Run:
        return Run.model_validate(await self._call(retries.retry_run, run))

    async def reply(self, run: str, text: str) -> Run:
        """Starts a new run that goes on with this run's conversation and its change."""
        return Run.model_validate(await self._call(replies.reply_to_run, run, text))

    async def dismiss(self, run: str) -> None:
        """Takes a failed or blocked run off the list of what needs the owner."""
        await self._call(needs.dismiss_run, run)

    async def diff(self, run: str, *, step: str | None = None, stat: bool = False) -> Diff:
        """The agent's change, or that of another `step`. With `stat`, no patch is made."""
        view = await self._call(changes.run_diff, run, step=step, stat=stat)
        text, others = view["patch"], [each["step"] for each in view["other_changes"]]
        patch = await asyncio.to_thread(b64decode, text) if text and view["encoding"] == "base64" else text
        return Diff.model_validate({**view, "patch": patch, "other_steps": others})

    async def apply(self, run: str, *, step: str | None = None) -> Run:
        """Applies or publishes a kept change, even an unverified one. It approves one that is in review."""
        return Run.model_validate(await self._call(changes.apply_run, run, step=step))

    async def undo(self, run: str) -> Run:
        """Takes back what the run applied. Raises `Conflict` if a later edit would be lost."""
        return Run.model_validate(await self._call(changes.undo_run, run))

    @property
    def _daemon(self) -> DaemonTask:
        if self._daemon_task is None:
            raise Conflict("this Reactor has not started; use it in `async with Reactor(...) as app:`")
        return self._daemon_task

    async def _call(
        self, operation: Callable[Concatenate[Call, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        owner = Caller(Role.OWNER)
        return await self._daemon.run(lambda runtime: operation(Call(runtime, owner), *args, **kwargs))

    async def _next_change(self, number: int) -> None:
        waits = self._waits.setdefault(number, set())
        waits.add(changed := asyncio.get_running_loop().create_future())
        try:
            await self._daemon.wait_for(changed)
        finally:
            waits.remove(changed)
            if not waits:
                del self._waits[number]

    def _run_changed(self, run: OpenRun, is_new: bool) -> None:
        for changed in self._waits.get(run.number, ()):
            if not changed.done():
                changed.set_result(None)


def _status(word: str) -> Status:
    try:
        return Status(word)
    except ValueError:
        raise InvalidInput(f'unknown status "{word}"{did_you_mean(word, Status)}') from None


def _as_json(view: Mapping[str, Json]) -> dict[str, Json]:
    """A copy with plain strings in place of enum members."""
    return dict(undump(dump(view)))


def _stored_form(value: object, limits: Limits) -> tuple[Json, bytes]:
    """A copy as it would read back from the disk, and its JSON."""
    try:
        encoded = dump(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"this cannot be stored as JSON: {error}") from None
    if len(encoded) > limits.body_size:
        raise TooLarge(f"this is larger than {limits.body_size.human_readable()} as JSON (limits.body_size)")
    return parse(encoded, limits.json_depth), encoded
