"""The first program in a sandbox with a list of hosts: listen.py CHANNEL PORT... -- COMMAND...

It opens the proxy's socket and those of the listed local ports, sends them to the daemon over the
channel, and becomes the command. It starts once for every command, so it imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_CANNOT_RUN = 126


def _listen(port: int) -> _socket.socket:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(1024)
    return listener


def _main(words: list[str]) -> None:
    split = words.index("--")
    descriptor, *ports = map(int, words[:split])
    local = [_listen(port) for port in ports]  # first, so that the proxy cannot take one of their ports
    proxy = _listen(0)
    numbers = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in (proxy, *local))
    channel = _socket.socket(fileno=descriptor)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    channel.close()
    os.environ.update(dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{proxy.getsockname()[1]}"))
    # Python ignores these, and a command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.execvp(words[split + 1], words[split + 1 :])


if __name__ == "__main__":
    try:
        _main(sys.argv[1:])
    except OSError as error:
        print(f"sandbox: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)
