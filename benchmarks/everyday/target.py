"""The server that the rules poll and report to. It fails in the way that it is told to."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import StrEnum

from aiohttp import web

from benchmarks.children import LOOPBACK
from benchmarks.everyday.model import Fault, Model, marks_in

_SLOW_ANSWER = 0.2


class Mode(StrEnum):
    """How the target answers."""

    UP = "up"
    SLOW = "slow"
    DOWN = "down (503)"
    LIMITING = "limiting (429)"
    REFUSING = "refusing (400)"
    HANGING_UP = "hanging up"


_STATUSES = {Mode.DOWN: 503, Mode.LIMITING: 429, Mode.REFUSING: 400}


class Target:
    """It has the model judge each report, and keeps the faults for the driver to raise."""

    def __init__(self, model: Model) -> None:
        self.url = ""
        self.mode = Mode.UP
        self.lists: dict[str, list[str]] = {}
        """The items that each rule's poll gets."""
        self.faults: list[Fault] = []
        self._model = model

    @property
    def accepts(self) -> bool:
        return self.mode in (Mode.UP, Mode.SLOW)

    async def answer(self, request: web.BaseRequest) -> web.Response:
        body, tag = await request.read(), request.path.removeprefix("/")
        mode = self.mode
        if request.method == "POST":
            self._judge(tag, body)
        reply = {"items": [{"id": item} for item in self.lists.get(tag, ())]}
        if mode is Mode.SLOW:
            await asyncio.sleep(_SLOW_ANSWER)
        elif mode is Mode.HANGING_UP and request.transport:
            request.transport.abort()
        headers = {"Retry-After": "1"} if mode is Mode.LIMITING else {}
        return web.json_response(reply, status=_STATUSES.get(mode, 200), headers=headers)

    def _judge(self, tag: str, body: bytes) -> None:
        report = json.loads(body)
        try:
            if "slot" in report:
                self._model.judge_tick(report["run"], report["slot"])
            elif not (marks := marks_in(body)):
                raise Fault(f"{report['run']} of {tag} was started by nothing that happened: {report}")
            else:
                for mark in marks:
                    self._model.judge(mark, tag, report["run"], accepted=self.accepts)
        except Fault as fault:
            self.faults.append(fault)


@asynccontextmanager
async def open_target(model: Model) -> AsyncIterator[Target]:
    target = Target(model)
    runner = web.ServerRunner(web.Server(target.answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        target.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        yield target
    finally:
        await runner.cleanup()
