"""Asks Linux in which folders of a large copy something was written, so that only those are listed again.

A draft relies on it. A change never does, since inotify misses some writes, such as those to a hard link.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

# From <sys/inotify.h>. watchfiles cannot say when it has reported all that has happened so far.
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVE, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_OVERFLOW, _ONLY_FOLDER, _NO_FOLLOW, _IS_FOLDER = 0x4000, 0x1000000, 0x2000000, 0x40000000
_NAME_CHANGED = _MOVE | _CREATE | _DELETE
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _NAME_CHANGED | _ONLY_FOLDER | _NO_FOLLOW
_EVENT = struct.Struct("iIII")
_READ_SIZE = 64 * 1024
_USER_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")
_SHARE_OF_LIMIT = 0.25  # Editors and file rules need watches too.


class FolderWatch:
    """Watches `prefix + folder` for each folder that is added. After an `OSError`, it can only be closed."""

    def __init__(self, prefix: str) -> None:
        self._room = int(_USER_LIMIT.read_text()) * _SHARE_OF_LIMIT
        self._prefix = prefix
        self._folders: dict[int, str] = {}
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def add(self, folders: Collection[str]) -> None:
        if len(self._folders) + len(folders) > self._room:
            raise OSError("there are too many folders to watch")
        for folder in folders:
            number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(self._prefix + folder), _MASK)
            self._folders[_checked(number)] = folder

    def changes(self) -> tuple[set[str], set[str]]:
        """Since the last call: the folders that were written in, and those made, moved or removed."""
        written, replaced = set(), set()
        for number, mask, name in self._events():
            if mask & _OVERFLOW:
                raise OSError("too much was written to follow it")
            if name:
                written.add(folder := self._folders[number])
                if mask & _IS_FOLDER and mask & _NAME_CHANGED:
                    replaced.add(f"{folder}/{os.fsdecode(name)}")
        return written, replaced

    def close(self) -> None:
        """The kernel makes its caller wait while it removes the watches, so a thread does it."""
        threading.Thread(target=os.close, args=(self._descriptor,)).start()

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        with suppress(BlockingIOError):
            while data := os.read(self._descriptor, _READ_SIZE):
                end = 0
                while end < len(data):
                    number, mask, _, size = _EVENT.unpack_from(data, end)
                    end += _EVENT.size + size
                    yield number, mask, data[end - size : end].rstrip(b"\0")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
