"""A stand-in for Telegram's Bot API on loopback, with one bot and one chat.

Its limits and refusals follow the API's reference and its server (tdlib/telegram-bot-api).
"""

import itertools
import threading
from dataclasses import dataclass

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response

TOKEN = "110022:AAbot-token_for-the-tests"
OWNER = 4711


class Refusal(Exception):
    """A status and its description."""


@dataclass
class BotMessage:
    """A message of the bot, as the chat shows it now."""

    id: int
    text: str
    buttons: dict
    code_blocks: list


class Telegram(HttpServer):
    """Replies in `trouble` are given to the next calls of sendMessage, in place of the usual ones."""

    def __init__(self, chat_id=OWNER):
        self.chat_id = chat_id
        self.messages = []
        self.acknowledgements = {}
        self.trouble = []
        self.has_webhook = False
        self._updates, self._open_queries = [], set()
        self._ids = itertools.count(500)
        self._arrived = threading.Condition()
        super().__init__(self._serve)

    @property
    def setting(self):
        return {"kind": "telegram", "token": TOKEN, "chat_id": self.chat_id, "api_url": self.url}

    def message(self, *words):
        """Waits for a message that has all the words."""

        def find():
            return next((each for each in self.messages if all(word in each.text for word in words)), None)

        return eventually(find, lambda: f"{words} in {self.messages}")

    def press(self, code, *, user=OWNER, chat=None, too_old=False):
        """Returns the query's id. A client can send any code, from any chat that has the bot."""
        id = str(next(self._ids))
        if not too_old:
            self._open_queries.add(id)
        message = {"message_id": 1, "date": 1, "chat": {"id": chat or self.chat_id}}
        query = {"id": id, "from": {"id": user}, "message": message, "chat_instance": "1", "data": code}
        self._add_update(callback_query=query)
        return id

    def answer_to(self, code, **options):
        """Presses, and waits for what the presser is told."""
        id = self.press(code, **options)
        return eventually(lambda: self.acknowledgements.get(id), "the press to be acknowledged")

    def write(self, text, *, reply_to=None, user=OWNER, chat=None):
        message = {"message_id": next(self._ids), "from": {"id": user}, "chat": {"id": chat or self.chat_id}}
        replied = {"reply_to_message": {"message_id": reply_to.id}} if reply_to else {}
        self._add_update(message={**message, "text": text, **replied})

    def _add_update(self, **content):
        with self._arrived:
            self._updates.append({"update_id": next(self._ids), **content})
            self._arrived.notify_all()

    def _serve(self, request):
        _, bot, method = request.path.split("/")
        if method == "sendMessage" and self.trouble:
            return self.trouble.pop(0)
        methods = {
            "getChat": self._get_chat,
            "getUpdates": self._get_updates,
            "sendMessage": self._send,
            "editMessageText": self._edit,
            "answerCallbackQuery": self._acknowledge,
        }
        try:
            _require(bot == f"bot{TOKEN}", "Unauthorized", 401)
            _require(method in methods, "Not Found: method not found", 404)
            return Response(json={"ok": True, "result": methods[method](**request.json)})
        except Refusal as refusal:
            return error(*refusal.args)

    def _get_chat(self, chat_id):
        _require(chat_id == self.chat_id, "Bad Request: chat not found")
        return {"id": chat_id, "type": "private" if chat_id > 0 else "group"}

    def _get_updates(self, offset=0, timeout=0, allowed_updates=()):
        _require(not self.has_webhook, "Conflict: can't use getUpdates method while webhook is active", 409)
        with self._arrived:
            self._updates = [each for each in self._updates if each["update_id"] >= offset]
            self._arrived.wait_for(lambda: self._updates, min(timeout, 50))
            return self._updates[:100]

    def _send(self, **fields):
        self.messages.append(message := self._parse(next(self._ids), **fields))
        return {"message_id": message.id}

    def _edit(self, message_id, **fields):
        edited = self._parse(message_id, **fields)
        old = next((each for each in self.messages if each.id == message_id), None)
        _require(old, "Bad Request: message to edit not found")
        _require(old != edited, "Bad Request: message is not modified")
        vars(old).update(vars(edited))
        return {"message_id": message_id}

    def _parse(self, id, chat_id, text, entities=(), reply_markup=None, link_preview_options=None):
        """It takes no `parse_mode`, so a request with markup fails."""
        self._get_chat(chat_id)
        units = text.encode("utf-16-le")
        _require(text.strip(), "Bad Request: message text is empty")
        _require(len(units) <= 2 * 4096, "Bad Request: message is too long")
        blocks = []
        for entity in entities:
            start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
            _require(end <= len(units), "Bad Request: entity ends after the end of the text")
            if entity["type"] == "pre":
                blocks.append(units[start:end].decode("utf-16-le"))
        rows = reply_markup["inline_keyboard"] if reply_markup else []
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        _require(
            all(1 <= len(code.encode()) <= 64 for code in buttons.values()),
            "Bad Request: BUTTON_DATA_INVALID",
        )
        return BotMessage(id, text, buttons, blocks)

    def _acknowledge(self, callback_query_id, text="", show_alert=False):
        too_old = "Bad Request: query is too old and response timeout expired or query ID is invalid"
        _require(callback_query_id in self._open_queries, too_old)
        _require(len(text) <= 200, "Bad Request: MESSAGE_TOO_LONG")
        self._open_queries.remove(callback_query_id)
        self.acknowledgements[callback_query_id] = text
        return True


def error(status, description):
    return Response(status, json={"ok": False, "error_code": status, "description": description})


def too_many_requests(seconds):
    body = error(429, f"Too Many Requests: retry after {seconds}").json
    body["parameters"] = {"retry_after": seconds}
    return Response(429, json=body, headers={"Retry-After": str(seconds)})


def _require(condition, description, status=400):
    if not condition:
        raise Refusal(status, description)
