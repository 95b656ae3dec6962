"""Ends children's process trees in a thread, so that the event loop is not blocked."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from reactor_core.processes.pid_file import PidEntry


class Reaper:
    """Ends children in batches, so that one search of the process table serves all that are waiting."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "reaper")
        self._due: dict[str, PidEntry] = {}
        self._lock = threading.Lock()

    def end(self, entry: PidEntry) -> asyncio.Future[None]:
        with self._lock:
            self._due[entry.marker] = entry
        return asyncio.wrap_future(self._thread.submit(self._end_due, entry))

    def _end_due(self, entry: PidEntry) -> None:
        from reactor_core.processes.trees import end_trees  # psutil is slow to import, and seldom needed

        with self._lock:
            if entry.marker not in self._due:  # it was in an earlier batch
                return
            due, self._due = self._due, {}
        end_trees(due.values())
