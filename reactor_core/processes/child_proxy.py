"""Runs the proxy of a child that may reach a list of hosts, for as long as that child runs."""

import asyncio
import socket
from collections.abc import Collection
from importlib import import_module

from anyio.to_thread import run_sync

from reactor_core.network.policy import HostPolicy
from reactor_core.sandbox import Sandbox


class ChildProxy:
    """The channel over which a sandbox sends its listening sockets, and the task that serves them."""

    def __init__(self, sandbox: Sandbox, own_ports: Collection[int]) -> None:
        self._own_end, self.child_end = socket.socketpair()
        self._task = asyncio.create_task(self._serve(sandbox, own_ports))
        self._task.add_done_callback(lambda _: self._own_end.close())

    def close(self) -> None:
        self.child_end.close()
        self._task.cancel()

    async def _serve(self, sandbox: Sandbox, own_ports: Collection[int]) -> None:
        module = await run_sync(import_module, "reactor_core.network.proxy")
        await module.Proxy(HostPolicy(sandbox.network, own_ports), sandbox.on_refusal).serve(self._own_end)
