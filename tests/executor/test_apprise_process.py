"""The child process that sends messages."""

import asyncio

import psutil
import pytest

from executor.actions.notify import send
from reactor_core.errors import Transient
from tests.support.http_server import HttpServer, Response


def workers():
    alive = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in alive if "apprise_worker" in " ".join(each.cmdline())]


async def test_messages_share_one_child_which_is_replaced_if_it_dies_and_ends_when_idle(monkeypatch):
    with HttpServer() as server:
        address = [f"json://127.0.0.1:{server.port}"]
        await asyncio.gather(*(send(address, "title", str(number)) for number in range(5)))
        assert sorted(each.json["message"] for each in server.requests) == list("01234")
        (worker,) = workers()

        server.script(Response(delay=600), Response())
        hanging = asyncio.create_task(send(address, "title", "hangs"))
        async with asyncio.timeout(30):
            while len(server.requests) < 6:
                await asyncio.sleep(0.01)
        worker.kill()
        with pytest.raises(Transient, match="ended before it answered"):
            await hanging

        monkeypatch.setattr("executor.actions.apprise_process._IDLE_TIME", 0.5)
        await send(address, "title", "again")
        assert server.requests[-1].json["message"] == "again"
        async with asyncio.timeout(30):
            while workers():
                await asyncio.sleep(0.05)
