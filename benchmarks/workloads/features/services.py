"""Features that talk to a service: polls of CSV, of pages and of several URLs, and approvals from a phone."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from aiohttp import web

from benchmarks import daemon
from benchmarks.bench import PATIENCE, Bench, expect, timed
from benchmarks.children import LOOPBACK
from benchmarks.daemon import Daemon, Rule
from benchmarks.load import send
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.results import Scaling, Unit

_ITEMS_ON_A_PAGE = 100
_OWNER = 1


@asynccontextmanager
async def _serve(handle: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> AsyncIterator[str]:
    """Gives the server's URL."""
    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@cache
def _csv(rows: int) -> str:
    return "id,customer,total\n" + "".join(f'{n},"Customer {n}, Ltd",{n}.50\n' for n in range(rows))


async def _list(request: web.BaseRequest) -> web.Response:
    """`/csv/N` has N rows. `/pages/N` is a list that N - 1 more pages follow."""
    _, kind, number = request.path.split("/")
    if kind == "csv":
        return web.Response(text=_csv(int(number)), content_type="text/csv")
    items = [{"id": f"{request.path_qs} {n}", "title": "some words " * 8} for n in range(_ITEMS_ON_A_PAGE)]
    link = {"Link": f'<{request.url.origin()}/pages/{int(number) - 1}>; rel="next"'}
    return web.json_response(items, headers=link if int(number) > 1 else None)


async def lists(bench: Bench) -> list[Scaling]:
    """a poll that reads 100,000 rows of CSV, 100 pages, or 100 URLs"""
    csv, pages, urls = (
        Meter(f"a poll with {key}, to its action", counting, Unit.MILLISECONDS, fair_growth=10)
        for key, counting in (("`format: csv`", "rows"), ("`pages`", "pages"), ("a list of URLs", "URLs"))
    )
    async with _serve(_list) as url, daemon.start(bench, []) as reactor:
        polls: list[tuple[Meter, int, int, Rule]] = [
            (csv, rows, rows, {"url": f"{url}/csv/{rows}", "format": "csv"}) for rows in bench.sizes(10_000)
        ]
        for count in bench.sizes(10):
            items = count * _ITEMS_ON_A_PAGE
            polls.append((pages, count, items, {"url": f"{url}/pages/{count}", "pages": count}))
            polls.append((urls, count, items, {"url": [f"{url}/pages/1?list={n}" for n in range(count)]}))
        await _poll(reactor, {"url": f"{url}/pages/1"})  # Imports the HTTP client.
        for meter, size, items, source in polls:
            for _ in bench.rounds:
                await meter.take(reactor, size, in_milliseconds(timed(_poll(reactor, source))))
                expect("items that were read", (await reactor.api("runs?limit=1"))[0]["summary"], str(items))
    return [csv.row, pages.row, urls.row]


async def _poll(reactor: Daemon, source: Rule) -> None:
    """A new rule reads at once. The header keeps it from sharing the reading of an earlier one."""
    number = await reactor.finished() + 1
    source = {"kind": "http-poll", "every": "1h", "headers": {"X-Poll": str(number)}, **source}
    actions = [{"kind": "log", "text": "{{ payload | length }}"}]
    await reactor.fetch(
        "/api/rules", "POST", {"name": f"poll-{number}", "source": source, "actions": actions}
    )
    await reactor.until_finished(number)


class _Telegram:
    """As much of the Bot API as an approval needs."""

    def __init__(self) -> None:
        self.codes: asyncio.Queue[str] = asyncio.Queue()
        """Those of the Approve buttons that were sent."""
        self._presses: asyncio.Queue[dict[str, object]] = asyncio.Queue()
        self._ids = 0

    def press(self, code: str) -> None:
        chat = {"id": _OWNER}
        self._presses.put_nowait({"id": code, "from": chat, "message": {"chat": chat}, "data": code})

    async def handle(self, request: web.BaseRequest) -> web.Response:
        fields, self._ids = await request.json(), self._ids + 1
        result: Any = {"message_id": self._ids}
        if request.path.endswith("/getUpdates"):
            result = [{"update_id": self._ids, "callback_query": await self._presses.get()}]
        elif "reply_markup" in fields:
            self.codes.put_nowait(fields["reply_markup"]["inline_keyboard"][0][0]["callback_data"])
        return web.json_response({"ok": True, "result": result})


async def phone(bench: Bench) -> list[Scaling]:
    """from a press of Approve in Telegram to the finished run, while 1,000 runs wait"""
    meter = Meter(
        "a press of Approve in Telegram, to the finished run", "waiting runs", Unit.MILLISECONDS, limit=50
    )

    async def approve(code: str) -> None:
        wanted = await reactor.finished() + 1
        telegram.press(code)
        await reactor.until_finished(wanted, every=0.002)

    for count in bench.sizes(100):
        telegram = _Telegram()
        async with _serve(telegram.handle) as url:
            chat = {"kind": "telegram", "token": "1:token", "chat_id": _OWNER, "api_url": url}
            rules = [daemon.hook_rule(f"ask-{number}", risk="high") for number in range(count)]
            async with daemon.start(bench, rules, env={"REACTOR_CHAT": json.dumps(chat)}) as reactor:
                await send(reactor, [reactor.post(b"{}")], 1)
                for _ in bench.rounds:
                    code = await asyncio.wait_for(telegram.codes.get(), PATIENCE)
                    await meter.take(reactor, count, in_milliseconds(timed(approve(code))))
                expect("approved runs", reactor.stored.statuses()["succeeded"], len(bench.rounds))
    return [meter.row]
