"""A chat with a Telegram bot, through the Bot API and long polling."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from reactor.messengers.base import REQUEST_TIMEOUT, Incoming, Messenger, Outgoing, Press, TextReply
from reactor.words import QUOTE_MARK
from reactor_core.config import Config
from reactor_core.errors import InvalidInput, Repairable
from reactor_core.event import Json
from reactor_core.fields import one_or_many
from reactor_core.http import failure_for_status
from reactor_core.parsing.json_text import clip, dump, undump
from reactor_core.services import Services

_POLL_TIME = 50
_GROUP_INTERVAL = 3.0  # A bot may send 20 messages a minute to a group.
_MAX_ACKNOWLEDGEMENT_LENGTH = 190
_MAX_ENTITIES = 100
_TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)
_QUOTED_LINES = re.compile(f"^{QUOTE_MARK}.*(?:\n{QUOTE_MARK}.*)*", re.MULTILINE)
_CHAT_ADVICE = "check chat.chat_id, and press Start in the chat with the bot"
_TOKEN_ADVICE = "check chat.token"
_ADVICE = {
    400: _CHAT_ADVICE,
    401: _TOKEN_ADVICE,
    403: _CHAT_ADVICE,
    404: f"{_TOKEN_ADVICE} and chat.api_url",
    409: "give this daemon a bot that no other program uses",
}


class TelegramConfig(Config):
    """The keys of `chat: {kind: telegram}`."""

    token: str = Field(repr=False)
    chat_id: int
    users: Annotated[tuple[int, ...], one_or_many(int)] = ()
    """Who may answer in a group."""
    api_url: str = "https://api.telegram.org"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not _TOKEN.fullmatch(self.token):
            raise InvalidInput("token: write the whole token from BotFather, which looks like 123456:ABC-def")
        if self.chat_id < 0 and not self.users:
            raise InvalidInput("this chat is a group, so list the ids of those who may answer under `users`")
        return self


class _BadRequest(Repairable):
    """Telegram answered 400."""


class Telegram(Messenger):
    """The messenger for Telegram. It ignores all but the configured people in the configured chat."""

    name = "Telegram"
    max_text_size = 3800  # Telegram takes 4,096 characters, with the title.

    def __init__(self, config: TelegramConfig, services: Services) -> None:
        services.environment.protect(config.token)
        self._config, self._services = config, services
        self._users = config.users or (config.chat_id,)  # A private chat has the id of its user.
        self.identity = f"telegram {config.token.partition(':')[0]} {config.chat_id}"
        if config.chat_id < 0:
            self.interval = _GROUP_INTERVAL

    async def check(self) -> None:
        await self._call("getChat", {"chat_id": self._config.chat_id})

    async def send(self, message: Outgoing) -> str:
        sent = await self._call("sendMessage", self._fields(message))
        return str(sent["message_id"])

    async def replace(self, id: str, message: Outgoing) -> None:
        try:
            await self._call("editMessageText", {**self._fields(message), "message_id": int(id)})
        except _BadRequest:  # The owner has deleted the message, or it was edited just before a crash.
            return

    async def receive(self, cursor: str | None, *, wait: bool) -> list[Incoming]:
        fields = {
            "offset": int(cursor or 0),
            "timeout": _POLL_TIME if wait else 0,
            "allowed_updates": ["message", "callback_query"],
        }
        updates = await self._call("getUpdates", fields, _POLL_TIME + REQUEST_TIMEOUT)
        return [Incoming(str(update["update_id"] + 1), self._content(update)) for update in updates]

    async def acknowledge(self, press: Press, text: str, *, refused: bool) -> None:
        text = text[:_MAX_ACKNOWLEDGEMENT_LENGTH]
        try:
            await self._call(
                "answerCallbackQuery", {"callback_query_id": press.id, "text": text, "show_alert": refused}
            )
        except _BadRequest:  # The press is too old, since the daemon was down.
            return

    def _content(self, update: Json) -> Press | TextReply | None:
        query = update.get("callback_query")
        message = (query or update).get("message", {})
        user = (query or message).get("from", {}).get("id")
        if message.get("chat", {}).get("id") != self._config.chat_id or user not in self._users:
            return None
        via = f"Telegram (user {user})"
        if query:
            return Press(query["id"], query.get("data", ""), via)
        replied_to = message.get("reply_to_message", {}).get("message_id")
        return TextReply(message.get("text", ""), replied_to and str(replied_to), via)

    def _fields(self, message: Outgoing) -> dict[str, Json]:
        """There is no `parse_mode`, so nothing in the text is markup."""
        text = f"{message.title}\n{message.text}"
        entities = [{"type": "bold", "offset": 0, "length": _utf16_length(message.title)}]
        # In a block of code, nothing becomes a link, and a wrapped line cannot pass for one of Reactor's.
        entities += [
            {"type": "pre", "offset": _utf16_length(text[: block.start()]), "length": _utf16_length(block[0])}
            for block in _QUOTED_LINES.finditer(text)
        ]
        fields: dict[str, Json] = {
            "chat_id": self._config.chat_id,
            "text": text,
            "entities": entities[:_MAX_ENTITIES],
            # For a preview, Telegram would fetch any address that an event or an agent wrote.
            "link_preview_options": {"is_disabled": True},
        }
        if row := [{"text": label, "callback_data": code} for label, code in message.buttons.items()]:
            fields["reply_markup"] = {"inline_keyboard": [row]}
        return fields

    async def _call(self, method: str, fields: dict[str, Json], timeout: float = REQUEST_TIMEOUT) -> Json:
        reply = await self._services.http.request(
            "POST",
            f"{self._config.api_url.rstrip('/')}/bot{self._config.token}/{method}",
            headers={"content-type": "application/json"},
            body=dump(fields),
            timeout=timeout,
        )
        try:
            answer = undump(reply.body)
            if answer["ok"]:
                return answer["result"]
            cause = clip(self._services.environment.redact(answer["description"]), 200)
        except (ValueError, LookupError, TypeError):
            cause = "not a reply of the Bot API"
        text = f"Telegram answered {reply.status} ({cause})"
        if advice := _ADVICE.get(reply.status):
            text += f"; {advice}"
        if reply.status == 400:
            raise _BadRequest(text)
        raise failure_for_status(reply.status, text, reply.headers)


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
