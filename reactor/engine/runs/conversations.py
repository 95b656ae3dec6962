"""Lasting conversations: one turn at a time, and the history between turns."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from executor.host import THREAD_PREFIX, Conversation
from reactor.store.journal import Journal
from reactor.store.reads import StoreReader
from reactor.store.tables import CONVERSATIONS
from reactor_core import clock
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump


@dataclass(slots=True)
class _StoredConversation:
    journal: Journal
    session: str
    history: Json

    def replace(self, history: Json) -> None:
        self.history = history
        used = clock.now() if self.session.startswith(THREAD_PREFIX) else None
        self.journal.put(CONVERSATIONS, (self.session,), (dump(history), used))


class ConversationStore:
    """The stored history of each session, with a lock so that it takes one turn at a time."""

    def __init__(self, journal: Journal, reads: StoreReader) -> None:
        self._journal = journal
        self._reads = reads
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def open(self, session: str) -> AsyncIterator[Conversation]:
        """Waits for the session's lock, and holds it while the block runs."""
        lock = self._locks.setdefault(session, asyncio.Lock())
        async with lock:
            await self._journal.stored()
            yield _StoredConversation(self._journal, session, await self._reads.conversation(session))
