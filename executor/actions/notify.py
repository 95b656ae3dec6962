"""Sends a message to a person, through any service that Apprise knows."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal
from urllib.parse import unquote

import anyio.to_thread
from pydantic import AfterValidator, Field

from executor.actions.base import Action
from executor.context import Context
from executor.outcome import Result
from reactor_core.errors import Failure, InvalidInput, Repairable, Transient
from reactor_core.event import Json
from reactor_core.fields import one_or_many
from reactor_core.http import failure_for_status
from reactor_core.redaction import REDACTED
from reactor_core.templates import Template, variables
from reactor_core.timeouts import Timeout

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT = 30
_MAX_TITLE_LENGTH = 200
_MAX_TEXT_LENGTH = 30_000  # Apprise may split a long text into any number of messages.
_MIN_SPLIT_LENGTH = 1000
_PART = re.compile(r"[^/:@?&=,#\s]{4,}")


async def send(urls: Sequence[str], title: str, text: str) -> None:
    """Raises `Transient` if nothing was delivered, and `Repairable` where sending again would not do."""
    services = await anyio.to_thread.run_sync(_services_at, urls, abandon_on_cancel=True)
    failures: dict[NotifyBase, Failure | None] = dict.fromkeys(services)

    async def send_to(service: "NotifyBase") -> None:
        blocking = partial(_send_to, service, urls, title, text.strip() or title)
        try:
            async with Timeout(_TIMEOUT):
                failures[service] = await anyio.to_thread.run_sync(blocking, abandon_on_cancel=True)
        except TimeoutError:
            failures[service] = Transient(f"no answer within {_TIMEOUT}s")

    async with anyio.create_task_group() as tasks:
        for service in services:
            tasks.start_soon(send_to, service)
    if failed := {service: failure for service, failure in failures.items() if failure}:
        raise _joined(failed, others_got_it=len(failed) < len(services))


def malformed(url: str, number: int) -> str:
    """Names the address by its place in the list, and not by its credentials."""
    return (
        f"address {number} ({_service_of(url)}) is not a valid Apprise URL; "
        "write it like ntfy://topic or tgram://bot_token/chat_id"
    )


def _services_at(urls: Sequence[str]) -> "list[NotifyBase]":
    return [_service_at(url, number) for number, url in enumerate(urls, 1)]


def _send_to(service: "NotifyBase", urls: Sequence[str], title: str, text: str) -> Failure | None:
    """None if the service took the message. The failure's text is the reason alone."""
    from apprise import Apprise, NotifyFormat

    from executor.actions.apprise_replies import watch_replies

    # As TEXT, it is escaped for the services that read HTML or Markdown.
    with (
        _kept_out_of_logs(urls),
        watch_replies() as last,
        Apprise(service).notify(text, title, body_format=NotifyFormat.TEXT) as result,
    ):
        if result:
            return None
        reasons = "; ".join(dict.fromkeys(entry.message for entry in result.logs()))
    if last.response is None or last.response.ok:
        return Transient(reasons)
    headers = {name.lower(): value for name, value in last.response.headers.items()}
    return failure_for_status(last.response.status_code, reasons, headers)


def _joined(failures: "dict[NotifyBase, Failure]", *, others_got_it: bool) -> Failure:
    names = ", ".join(str(service.service_name) for service in failures)
    reasons = "; ".join(dict.fromkeys(filter(None, map(str, failures.values()))))
    message = f"the message did not reach {names}{reasons and f' ({reasons})'}"
    if others_got_it:
        return Repairable(f"{message}; the other services got it, so it is not sent again by itself")
    if not any(isinstance(failure, Transient) for failure in failures.values()):
        return Repairable(f"{message}; check the address and its credentials")
    return Transient(message, retry_after=max(each.retry_after or 0 for each in failures.values()) or None)


def _service_at(url: str, number: int) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset, OverflowMode
    from apprise.logger import quiet_logs

    with quiet_logs():  # It would log the address, and mask only what looks random.
        # Its own time-out would count the time in which the process stood still.
        service = Apprise.instantiate(url, asset=AppriseAsset(service_timeout=0))
    if service is None:
        raise Repairable(malformed(url, number))
    # A chat service refuses a text past its limit. A text for SMS would split into too many.
    if "overflow=" not in url and service.body_maxlen >= _MIN_SPLIT_LENGTH:
        service.overflow_mode = OverflowMode.SPLIT
    # Apprise gives this value to `requests`, which takes a path but does not read these two variables.
    certificates = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    if certificates and service.verify_certificate and not os.environ.get("REQUESTS_CA_BUNDLE"):
        service.verify_certificate = certificates  # type: ignore[assignment]
    return service


@contextmanager
def _kept_out_of_logs(urls: Sequence[str]) -> Iterator[None]:
    """Apprise's warnings quote parts of an address, such as an ntfy topic, which is all of its secret."""
    parts = {part for url in urls for part in _PART.findall(unquote(url.partition("://")[2]))}

    def hide(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        for part in sorted(parts, key=len, reverse=True):
            message = message.replace(part, REDACTED)
        record.msg, record.args = message, None
        return True

    logger = logging.getLogger("apprise")
    logger.addFilter(hide)
    try:
        yield
    finally:
        logger.removeFilter(hide)


def _service_of(url: str) -> str:
    """The rest of the URL is the service's credentials."""
    scheme, found, _ = url.strip().partition("://")
    return scheme if found else "its address"


def _independent_of_the_event(url: str) -> str:
    if variables(url) - {"env", "vars", "rule"}:
        raise InvalidInput(
            'an event must not choose where a message goes; write "to" out, or use {{ env.NAME }}'
        )
    return url


class NotifyAction(Action):
    """The `notify` action."""

    kind: Literal["notify"] = "notify"
    to: Annotated[
        tuple[Annotated[Template, AfterValidator(_independent_of_the_event)], ...],
        Field(min_length=1, description="Apprise URLs"),
        one_or_many(str),
    ]
    text: Template
    title: Template = "{{ rule.name }}"

    uses_workspace: ClassVar[bool] = False

    async def run(self, context: Context) -> Result:
        urls = [context.render(url) for url in self.to]
        text, left_out = self._text(context)
        await send(urls, self._title(context), text)
        cut = f", without its last {left_out:,} characters" if left_out else ""
        return Result(note=f"sent to {', '.join(map(_service_of, urls))}{cut}")

    def _title(self, context: Context) -> str:
        title = " ".join(context.render(self.title).split())
        return title if len(title) <= _MAX_TITLE_LENGTH else f"{title[: _MAX_TITLE_LENGTH - 1]}…"

    def _text(self, context: Context) -> tuple[str, int]:
        """The text to send, and how many characters were cut from it."""
        text = context.render(self.text)
        if (left_out := len(text.rstrip()) - _MAX_TEXT_LENGTH) <= 0:
            return text, 0
        mark = f"[The last {left_out:,} characters were cut, because the message is too long.]"
        return f"{text[:_MAX_TEXT_LENGTH]}…\n\n{mark}", left_out

    def preview(self, context: Context) -> dict[str, Json]:
        urls = [context.render(url) for url in self.to]
        return {"text": self._text(context)[0], "title": self._title(context), "to": urls}

    def describe(self) -> str:
        return f'send the message "{self.text.strip()}"'

    def is_report(self) -> bool:
        return True
