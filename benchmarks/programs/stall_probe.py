"""Usage: stall_probe.py PORT. Asks /healthz until its input closes, then prints the longest wait in ms."""

import select
import socket
import sys
import time

_PAUSE = 0.003

if __name__ == "__main__":
    longest = 0.0
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        print("probing", flush=True)
        while True:
            began, reply = time.perf_counter(), b""
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
            while not reply.endswith(b"}"):
                reply += connection.recv(4096) or sys.exit("the daemon hung up")
            longest = max(longest, time.perf_counter() - began)
            if select.select([sys.stdin], [], [], _PAUSE)[0]:
                break
    print(longest * 1000)
