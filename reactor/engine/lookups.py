"""Look-ups that arrive together share one query."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Generic, TypeVar

import anyio

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_MOST = 500


class Lookups(Generic[K, V]):
    def __init__(self, query: Callable[[list[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._query = query
        self._gathering: list[tuple[K, asyncio.Future[Mapping[K, V]]]] | None = None

    async def get(self, key: K) -> V | None:
        answer: asyncio.Future[Mapping[K, V]] = asyncio.get_running_loop().create_future()
        if self._gathering is not None and len(self._gathering) < _MOST:
            self._gathering.append((key, answer))
        else:
            # The first caller asks for all, so it must not stop half way.
            with anyio.CancelScope(shield=True):
                await self._ask([(key, answer)])
        return (await answer).get(key)

    async def _ask(self, askers: list[tuple[K, asyncio.Future[Mapping[K, V]]]]) -> None:
        self._gathering = askers
        try:
            await asyncio.sleep(0)
            if self._gathering is askers:
                self._gathering = None
            found = await self._query([key for key, _ in askers])
            for _, answer in askers:
                if not answer.done():
                    answer.set_result(found)
        except Exception as error:
            for _, answer in askers:
                if not answer.done():
                    answer.set_exception(error)
