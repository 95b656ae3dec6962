"""What Reactor and the webhook peers have in common: the same rules, the same event, one way to ask."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.bench import Bench, until
from benchmarks.children import Child
from benchmarks.wire import ask, encode

HOOK = "/hooks/events"
NO_REPO = "unwatched"
_BODY_SIZE = 1024


class Action(StrEnum):
    WEBHOOK = "webhook"
    LOG = "log"
    SHELL = "shell"


@dataclass(frozen=True)
class Setup:
    """Rules on one path. Rule i acts when `repo` is "r<i>" and `action` is "opened"."""

    rules: int = 1
    action: Action = Action.LOG
    sink: str = ""

    @property
    def repos(self) -> list[str]:
        return [f"r{number}" for number in range(self.rules)]


def event_body(repo: str, **more: object) -> bytes:
    """1 KB of JSON."""
    event = {
        "repo": repo,
        "action": "opened",
        "sender": {"login": "sender", "id": 583231, "admin": False},
        "labels": [{"name": f"label-{number}", "colour": "d73a4a"} for number in range(6)],
        **more,
    }
    room = _BODY_SIZE - len(json.dumps({**event, "text": ""}))
    return json.dumps({**event, "text": ("some words " * room)[:room]}).encode()


class Server:
    name: str
    path = HOOK

    def __init__(self, child: Child, port: int) -> None:
        self.child = child
        self.port = port
        self.headers = {"Content-Type": "application/json"}
        self.answers: Counter[int] = Counter()
        """The statuses given to events."""
        self.seconds_to_ready = 0.0

    def post(self, body: bytes, path: str = "", headers: Mapping[str, str] | None = None) -> bytes:
        return encode("POST", self.port, path or self.path, {**self.headers, **(headers or {})}, body)

    async def until_ready(self) -> None:
        """Ready means that an event is accepted, since a port may be open before the rules are live."""

        async def accepts() -> bool:
            self.child.require_alive()
            try:
                status = (await ask(self.port, self.post(event_body(NO_REPO)))).status
            except ConnectionError:
                return False
            return status < 300

        await until(f"{self.name} to start", accepts)
        self.seconds_to_ready = time.perf_counter() - self.child.began

    async def finished(self) -> int:
        """How many actions have ended well."""
        raise NotImplementedError

    def confirm_stored(self, accepted: int) -> None:
        """A server that stores events before it answers must hold this many."""

    def profiled(self, label: str) -> AbstractAsyncContextManager[None]:
        return nullcontext()


Serve = Callable[[Bench, Setup], AbstractAsyncContextManager[Server]]
