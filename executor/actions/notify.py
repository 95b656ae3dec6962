"""Sends a message to a person, through any service that Apprise knows."""

import re
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal
from urllib.parse import unquote

import anyio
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

_TIMEOUT = 30
_START_TIMEOUT = 60
_MAX_TITLE_LENGTH = 200
_MAX_TEXT_LENGTH = 30_000  # Apprise may split a long text into any number of messages.
_PART = re.compile(r"[^/:@?&=,#\s]{4,}")


async def send(urls: Sequence[str], title: str, text: str) -> None:
    """Raises `Transient` if nothing was delivered, and `Repairable` where sending again would not do."""
    names = await service_names(urls)
    if None in names:
        index = names.index(None)
        raise Repairable(malformed(urls[index], index + 1))
    failures: dict[int, Failure] = {}

    async def send_to(index: int) -> None:
        try:
            await _send_to(urls[index], title, text.strip() or title)
        except Failure as failure:
            failures[index] = failure

    async with anyio.create_task_group() as tasks:
        for index in range(len(urls)):
            tasks.start_soon(send_to, index)
    if failed := [(str(names[index]), failures[index]) for index in sorted(failures)]:
        raise _joined(failed, others_got_it=len(failed) < len(urls))


async def service_names(urls: Sequence[str]) -> list[str | None]:
    """The name of the service at each address, or None for an address that is not valid."""
    return list(await _call("service_names", list(urls), timeout=_START_TIMEOUT))


def malformed(url: str, number: int) -> str:
    """Names the address by its place in the list, and not by its credentials."""
    return (
        f"address {number} ({_service_of(url)}) is not a valid Apprise URL; "
        "write it like ntfy://topic or tgram://bot_token/chat_id"
    )


async def _send_to(url: str, title: str, text: str) -> None:
    """The text of a failure is the reason alone."""
    if (failure := await _call("send", url, title, text, timeout=_TIMEOUT)) is None:
        return
    reasons = _without_address("; ".join(dict.fromkeys(failure["reasons"])), url)
    if "status" in failure:
        raise failure_for_status(failure["status"], reasons, failure["headers"])
    raise Transient(reasons)


async def _call(function: str, *arguments: object, timeout: float) -> Json:
    from executor.actions.apprise_process import call_apprise

    try:
        async with Timeout(timeout):
            return await call_apprise(function, *arguments)
    except TimeoutError:
        raise Transient(f"no answer within {timeout}s") from None


def _joined(failed: list[tuple[str, Failure]], *, others_got_it: bool) -> Failure:
    names, failures = zip(*failed, strict=True)
    reasons = "; ".join(dict.fromkeys(filter(None, map(str, failures))))
    message = f"the message did not reach {', '.join(names)}{reasons and f' ({reasons})'}"
    if others_got_it:
        return Repairable(f"{message}; the other services got it, so it is not sent again by itself")
    if not any(isinstance(failure, Transient) for failure in failures):
        return Repairable(f"{message}; check the address and its credentials")
    return Transient(message, retry_after=max(each.retry_after or 0 for each in failures) or None)


def _without_address(text: str, url: str) -> str:
    """Apprise's warnings quote parts of an address, such as an ntfy topic, which is all of its secret."""
    for part in sorted(_PART.findall(unquote(url.partition("://")[2])), key=len, reverse=True):
        text = text.replace(part, REDACTED)
    return text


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
