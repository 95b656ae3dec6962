"""Runs a function in a forked child: as another user, on a small disk, or until a given step."""

import ctypes
import os
import signal
import sys
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

from executor.workspace.files import remove_tree

_NOBODY = 65534
_NEW_MOUNTS, _NEW_USERS, _RECURSIVE_PRIVATE = 0x20000, 0x10000000, 0x44000
_SKIPPED = 77
_CHANGING = {"rename", "remove", "mkdir", "rmdir", "chmod", "chown", "utime", "symlink", "link", "truncate"}


def in_child(function):
    """True if the function returned, and False if the child was killed. Its failure fails the test."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        status = 1
        try:
            function()
            status = 0
        except pytest.skip.Exception as reason:
            status = _SKIPPED
            os.write(writer, str(reason).encode())
        except BaseException:
            os.write(writer, traceback.format_exc().encode(errors="replace"))
        finally:
            os._exit(status)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        said = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status == _SKIPPED:
        pytest.skip(said)
    assert status in (0, -signal.SIGKILL), said
    return status == 0


def is_step(event, arguments):
    """Whether an audit event changes a file or starts a program."""
    if event == "open":
        return isinstance(arguments[0], str | Path) and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    return event == "subprocess.Popen" or (event.startswith("os.") and event[3:] in _CHANGING)


def before_step(number, action):
    """Calls `action` just before that step from now on, counted from 0. It is for a child."""
    steps = iter(range(sys.maxsize))
    sys.addaudithook(lambda *event: is_step(*event) and next(steps) == number and action())


def killed_at(number, function):
    """Whether the function was still at work when the child came to that step, and was killed."""

    def run():
        before_step(number, lambda: os.kill(os.getpid(), signal.SIGKILL))
        function()

    return not in_child(run)


def as_ordinary_user(function):
    """Gives the function an empty folder. File modes do not bind root, so its child becomes another user."""
    folder = Path(tempfile.mkdtemp()).resolve()

    def run():
        if os.geteuid() == 0:
            os.chown(folder, _NOBODY, _NOBODY)
            os.setgroups([])
            os.setgid(_NOBODY)
            os.setuid(_NOBODY)
        os.environ["HOME"] = str(folder)
        os.chdir(folder)
        function(folder)

    try:
        assert in_child(run)
    finally:
        remove_tree(folder)


def mount_small_disk(folder, size):
    """Mounts a tmpfs that only this process and its children see. It is for a child."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if sys.platform != "linux":
        pytest.skip("a private tmpfs needs Linux")
    if libc.unshare(_NEW_MOUNTS) != 0:
        if libc.unshare(_NEW_MOUNTS | _NEW_USERS) != 0:
            pytest.skip(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        try:
            for name, text in maps.items():
                Path("/proc/self", name).write_text(text)
        except OSError as error:
            pytest.skip(f"cannot use a user namespace: {error}")
    if libc.mount(None, b"/", None, _RECURSIVE_PRIVATE, None) or libc.mount(
        b"tmpfs", bytes(folder), b"tmpfs", 0, b"size=%d" % size
    ):
        pytest.skip(f"cannot mount a tmpfs: {os.strerror(ctypes.get_errno())}")


@contextmanager
def nearly_full(folder, free=0):
    """Leaves that many bytes free on the folder's small disk while the block runs."""
    disk = os.statvfs(folder)
    (filler := folder / "filler").write_bytes(bytes(max(disk.f_bavail * disk.f_frsize - free, 0)))
    try:
        yield
    finally:
        filler.unlink()
