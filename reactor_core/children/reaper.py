"""Ends children's process trees, off the event loop."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from reactor_core.children.ledger import Entry


class Reaper:
    """One thread and one search of the process table serve all the children that are due together."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "reaper")
        self._due: dict[str, Entry] = {}
        self._lock = threading.Lock()

    def end(self, entry: Entry) -> asyncio.Future[None]:
        with self._lock:
            self._due[entry.marker] = entry
        return asyncio.wrap_future(self._thread.submit(self._end_due, entry))

    def _end_due(self, entry: Entry) -> None:
        from reactor_core.children.trees import end_trees  # psutil is slow to import, and seldom needed

        with self._lock:
            if entry.marker not in self._due:  # it went with an earlier one
                return
            due, self._due = self._due, {}
        end_trees(due.values())
