"""A program that runs a command under Landlock or Seatbelt: confine.py KEY=VALUE... -- COMMAND...

It starts once for every command, so it imports as little as it can, and nothing of Reactor's.
On Linux it stays outside as the command's parent, to end whatever the command leaves behind.
"""

import ctypes
import os
import signal
import sys

_PARENT_DEATH_SIGNAL, _SECCOMP, _CHILD_SUBREAPER, _NO_NEW_PRIVILEGES = 1, 22, 36, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION = 0x20080522
_CANNOT_RUN = 126

_Options = list[tuple[str, str]]


class _SockFprog(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_char_p))


def _libc(function: str, *arguments: object) -> None:
    words = [ctypes.c_ulong(word) if isinstance(word, int) else word for word in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*words):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _without_missing_paths(options: _Options) -> _Options:
    return [each for each in options if each[0] not in ("read", "write") or os.access(each[1], os.F_OK)]


def _apply(options: _Options) -> None:
    nono = __import__("_nono_py")
    if sys.platform == "linux" and not nono.detect_abi().has_truncate:
        raise RuntimeError("before Linux 6.2, Landlock cannot keep files from being emptied")
    modes = {"read": nono.AccessMode.READ, "write": nono.AccessMode.READ_WRITE}
    allowed = nono.CapabilitySet()
    for key, value in options:
        if key in modes:
            (allowed.allow_path if os.access(value + "/", os.F_OK) else allowed.allow_file)(value, modes[key])
        elif key == "rule":
            allowed.platform_rule(value)
        elif key == "offline":
            allowed.block_network()
    nono.apply(allowed)


def _restrict(options: _Options) -> None:
    # The compiled module alone: the package around it takes 100 ms to import.
    sys.path.append(dict(options)["nono"])
    options = _without_missing_paths(options)
    while True:
        try:
            _apply(options)
            break
        except (OSError, RuntimeError, ValueError):
            # Other programs' files are granted one by one, and any of them may go at any time.
            if (left := _without_missing_paths(options)) == options:
                raise
            options = left
    if sys.platform == "linux":
        _libc("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _libc("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
        if steps := bytes.fromhex(dict(options).get("seccomp", "")):
            _libc("prctl", _SECCOMP, _SECCOMP_FILTER, ctypes.byref(_SockFprog(len(steps) // 8, steps)), 0, 0)


def _exec_confined(command: list[str], options: _Options) -> None:
    try:
        _restrict(options)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], command)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"sandbox: {command[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_CANNOT_RUN)


def _supervise(command: list[str], options: _Options) -> int:
    _libc("prctl", _CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans come here, setsid or not
    _libc("prctl", _PARENT_DEATH_SIGNAL, signal.SIGHUP, 0, 0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = os.fork()
    if child == 0:
        _exec_confined(command, options)
    signal.signal(signal.SIGHUP, lambda *_: os.kill(child, signal.SIGKILL))
    ended, status = os.wait()
    while ended != child:
        ended, status = os.wait()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _end_leftovers()
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _end_leftovers() -> None:
    """Kills our children until none is left. The children of a killed process become ours."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                children = [int(name) for name in os.listdir("/proc") if _is_child(name)]  # noqa: PTH208
                for child in children:
                    os.kill(child, signal.SIGKILL)
                for child in children:
                    os.waitpid(child, 0)
    except ChildProcessError:
        return


def _is_child(name: str) -> bool:
    if not name.isdigit():
        return False
    try:
        os.waitid(os.P_PID, int(name), os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _main(words: list[str]) -> None:
    split = words.index("--")
    options = [word.partition("=")[::2] for word in words[:split]]
    if sys.platform == "linux":
        os._exit(_supervise(words[split + 1 :], options))
    _exec_confined(words[split + 1 :], options)


if __name__ == "__main__":
    _main(sys.argv[1:])
