"""A seccomp filter for the sockets that Landlock does not govern: UDP, and Unix sockets on disk."""

import errno
import platform
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from reactor_core.errors import Repairable


@dataclass(frozen=True, slots=True)
class _Architecture:
    audit_id: int
    socket: int
    socketpair: int


_ARCHITECTURES = {"x86_64": _Architecture(0xC000003E, 41, 53), "aarch64": _Architecture(0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425  # a ring opens sockets without the socket call
_X32_CALLS = 0x40000000
_SOCKET_TYPE = 0xF  # the other bits are flags

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


@cache
def socket_filter(network: bool) -> bytes:
    machine = _ARCHITECTURES.get(platform.machine())
    if machine is None:
        raise Repairable(f"sockets cannot be filtered on {platform.machine()}")
    families = [socket.AF_NETLINK, *([socket.AF_INET, socket.AF_INET6] if network else [])]
    # One end of a datagram pair can still send to any path.
    pairs = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    absent = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, machine.audit_id, skip_if_true=1),
        absent,
        _step(_LOAD, _CALL),
        _step(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        absent,
        *_when(_IO_URING_SETUP, [absent]),
        *_when(machine.socket, [_step(_LOAD, _FIRST_ARGUMENT), *_only(families)]),
        *_when(
            machine.socketpair, [_step(_LOAD, _SECOND_ARGUMENT), _step(_AND, _SOCKET_TYPE), *_only(pairs)]
        ),
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def _when(value: int, steps: list[bytes]) -> list[bytes]:
    return [_step(_IF_EQUAL, value, skip_if_false=len(steps)), *steps]


def _only(values: Sequence[int]) -> list[bytes]:
    allowed = [step for value in values for step in _when(value, [_step(_RETURN, _ALLOW)])]
    return [*allowed, _step(_RETURN, _FAIL | errno.EACCES)]
