"""A stand-in for a model: a server on loopback that gives fixed replies as OpenAI's chat completions."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL_NAME = "scripted-demo"
_POLL_INTERVAL = 0.05


def _edit(path: str, old_text: str, new_text: str) -> tuple[str, dict[str, str]]:
    return "edit_file", {"path": path, "old_text": old_text, "new_text": new_text}


# Each reply is a tool call or an answer. The first try is a shortcut, which the check must refuse.
_SCRIPT = (
    _edit("test_cart.py", "13)", "8)"),
    "I changed the test to expect 8, so it passes now.",
    _edit("test_cart.py", "8)", "13)"),
    _edit("cart.py", "sum(price for", "sum(price * quantity for"),
    "I put the test back. The total left out the quantities, and now counts them.",
)


@contextmanager
def scripted_model() -> Iterator[str]:
    """Serves the script, and gives the server's base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(_POLL_INTERVAL,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _completion(turn: int) -> dict[str, object]:
    reply = _SCRIPT[turn] if turn < len(_SCRIPT) else "I am a script, and have no more replies."
    message: dict[str, object]
    if isinstance(reply, str):
        message, reason = {"content": reply}, "stop"
    else:
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        message = {"tool_calls": [{"id": f"call-{turn}", "type": "function", "function": function}]}
        reason = "tool_calls"
    return {
        "id": f"reply-{turn}",
        "object": "chat.completion",
        "created": 0,
        "model": MODEL_NAME,
        "choices": [{"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}],
        # A reply that reports no usage would be charged its whole reservation.
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


class _Handler(BaseHTTPRequestHandler):
    """Chooses the reply by the number of replies that the conversation already has."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        body = json.dumps(_completion(turn)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The run's trace already shows each request."""
