"""The program that calls Apprise for the daemon. Its standard input is a socket for requests and answers.

It is run as a script, so it imports nothing from Reactor.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

_MIN_SPLIT_LENGTH = 1000
_of_thread = threading.local()
_send_request = requests.Session.send


def service_names(urls: list[str]) -> list[str | None]:
    """None stands for an address that is not valid."""
    return [None if service is None else str(service.service_name) for service in map(_service_at, urls)]


def send(url: str, title: str, text: str) -> dict[str, Any] | None:
    """None if the service took the message. Otherwise the reasons, and the last HTTP reply if it refused."""
    _of_thread.reply = None
    # As TEXT, it is escaped for the services that read HTML or Markdown.
    with Apprise(_service_at(url)).notify(text, title, body_format=NotifyFormat.TEXT) as result:
        if result:
            return None
        failure: dict[str, Any] = {"reasons": [entry.message for entry in result.logs()]}
    if (reply := _of_thread.reply) is not None and not reply.ok:
        failure["status"] = reply.status_code
        failure["headers"] = dict(reply.headers.lower_items())
    return failure


def _service_at(url: str) -> NotifyBase | None:
    # Its own time-out would count the time in which the process stood still.
    service = Apprise.instantiate(url, asset=AppriseAsset(service_timeout=0))
    if service is None:
        return None
    # A chat service refuses a text past its limit. A text for SMS would split into too many.
    if "overflow=" not in url and service.body_maxlen >= _MIN_SPLIT_LENGTH:
        service.overflow_mode = OverflowMode.SPLIT
    # Apprise gives this value to `requests`, which takes a path but does not read these two variables.
    certificates = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    if certificates and service.verify_certificate and not os.environ.get("REQUESTS_CA_BUNDLE"):
        service.verify_certificate = certificates  # type: ignore[assignment]
    return service


def _send_and_record(
    self: requests.Session, request: requests.PreparedRequest, **keys: Any
) -> requests.Response:
    """Apprise reports a failure without the reply, which says whether and when to try again."""
    _of_thread.reply = None
    reply = _of_thread.reply = _send_request(self, request, **keys)
    return reply


def main() -> None:
    requests.Session.send = _send_and_record  # type: ignore[method-assign]
    functions: dict[str, Callable[..., object]] = {"service_names": service_names, "send": send}
    daemon: Connection[Any, Any] = Connection(0)
    answering = threading.Lock()

    def answer(number: int, function: str, arguments: tuple[object, ...]) -> None:
        try:
            result, error = functions[function](*arguments), None
        except Exception as raised:  # Its text may quote the address.
            result, error = None, type(raised).__name__
        with answering, suppress(OSError):
            daemon.send((number, result, error))

    with suppress(EOFError, OSError):
        while True:  # Each has a thread, so a service that does not answer holds up no other.
            threading.Thread(target=answer, args=daemon.recv()).start()
    os._exit(0)  # The daemon has ended, so no call is waited for.


if __name__ == "__main__":
    main()
