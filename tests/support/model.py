"""A scripted model: a loopback server that speaks the protocols of all providers.

For Codex, script a tool call as `call("exec", code=JAVASCRIPT)`.

with ScriptedModel([call("write_file", path="a.txt", content="hi"), say("done")]) as model:
    ...  # start a daemon with model.env
    assert model.requests[1].tool_results == [...]
"""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.model_protocols import PROTOCOLS, chat_messages

BYTES_PER_TOKEN = 4
_COUNT_KEYS = {"count_tokens": "input_tokens", "input_tokens": "input_tokens", "countTokens": "totalTokens"}


@dataclass(frozen=True)
class Reply:
    """One scripted reply of the model. `say`, `call`, `fail` and the like make one."""

    text: str = ""
    calls: tuple = ()
    """Pairs of a tool's name and its arguments. Arguments given as text are sent as they are."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    usage: tuple | str | None = "plausible"
    truncated: bool = False
    gate: threading.Event | None = None
    body: bytes | None = None
    dropped: bool = False
    code: str = "api_error"

    def __add__(self, other):
        """`say("x") + call("a") + call("b")` is one reply with text and two calls."""
        return replace(self, text=self.text + other.text, calls=self.calls + other.calls)

    def using(self, input_tokens, output_tokens):
        """Reports this usage, though never more output than the request allowed."""
        return replace(self, usage=(input_tokens, output_tokens))

    def without_usage(self):
        return replace(self, usage=None)

    def cut_off(self):
        """Ends as if the output cap had been reached."""
        return replace(self, truncated=True)

    def after(self, gate):
        """Is sent only once the `threading.Event` is set."""
        return replace(self, gate=gate)


def say(text):
    return Reply(text=text)


def call(tool, /, **arguments):
    return Reply(calls=((tool, arguments),))


def fail(status, message="scripted failure", headers=None, code="api_error"):
    return Reply(text=message, status=status, headers=headers or {}, code=code)


def hang():
    """Answers nothing until the server closes."""
    return Reply(gate=threading.Event())


def drop():
    """Reads the request, then closes the connection without a reply."""
    return Reply(dropped=True)


def raw(body):
    """A 200 reply with exactly these bytes."""
    return Reply(body=body, usage=None)


def completion(message, **more):
    """A chat completion with exactly this message, for fields that only some servers send."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    head = {"id": "chatcmpl-0", "object": "chat.completion", "created": 1_800_000_000, "model": "scripted"}
    return raw(json.dumps(head | {"choices": [choice], **more}).encode())


def each_conversation(*replies):
    """A script that starts again for every fresh conversation. Its last reply repeats."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]


def _text_of(content):
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


def _tool_names(tools):
    for tool in tools:
        if inner := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _tool_names(inner)
        else:
            yield tool.get("function", tool).get("name") or tool.get("type") or next(iter(tool))


@dataclass(frozen=True)
class Request:
    """A request that the model received. Its properties read the same for every protocol."""

    path: str
    headers: dict
    """Names are lower-case."""
    body: dict
    size: int = 0
    """The bytes of the body."""

    @property
    def messages(self):
        return chat_messages(self.body)

    @property
    def turn(self):
        """How many times the model has output in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def max_tokens(self):
        fields = ("max_completion_tokens", "max_output_tokens", "max_tokens", "maxOutputTokens", "maxTokens")
        config = self.body.get("generationConfig") or self.body.get("inferenceConfig") or self.body
        return next((config[name] for name in fields if config.get(name)), None)

    @property
    def tools(self):
        """The names of the tools on offer."""
        holders = [self.body, *(item for item in self.body.get("input", []) if "tools" in item)]
        return [name for holder in holders for name in _tool_names(holder.get("tools", []))]

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def system(self):
        own = [m["content"] for m in self.messages if m["role"] in ("system", "developer")]
        own.append(self.body.get("systemInstruction", {}).get("parts"))
        return "".join(map(_text_of, [self.body.get("system") or self.body.get("instructions"), *own]))

    @property
    def prompts(self):
        """The text of each user turn."""
        return [text for m in self.messages if m["role"] == "user" and (text := _text_of(m["content"]))]

    @property
    def tool_results(self):
        """The text of each tool result, oldest first."""
        results = []
        for message in self.messages:
            if message["role"] == "tool":
                results.append(_text_of(message["content"]))
            elif isinstance(blocks := message.get("content"), list):
                results += [_text_of(b.get("content")) for b in blocks if b.get("type") == "tool_result"]
        return results

    @property
    def text(self):
        """The whole body as JSON."""
        return json.dumps(self.body, ensure_ascii=False)


class ScriptedModel:
    """Answers from a list, whose last reply repeats, or from a function of the `Request`.

    It listens from the moment it is made. `script` may be replaced at any time.
    """

    def __init__(self, script=None):
        self.requests = []
        self.input_tokens = 0
        self.output_tokens = 0
        self.script = script or [say("done")]
        self.ollama_context = None
        """With a number, it says that it is Ollama, which has loaded the model with that context."""
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._ids = count(1)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script: list | Callable):
        if callable(script):
            self._script = script
        else:
            positions = count()
            self._script = lambda _: script[min(next(positions), len(script) - 1)]

    @property
    def origin(self):
        """The base URL for an Anthropic client."""
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def url(self):
        """The base URL for an OpenAI client."""
        return f"{self.origin}/v1"

    @property
    def env(self):
        return {"REACTOR_MODEL": "scripted", "REACTOR_MODEL_URL": self.url}

    @property
    def tokens(self):
        """All usage that has been reported."""
        return self.input_tokens + self.output_tokens

    def _reply_to(self, request):
        """The scripted reply once its gate is open, or None if the server closes first."""
        self.requests.append(request)
        reply = self.script(request)
        while reply.gate and not reply.gate.wait(0.01):
            if self._closed.is_set():
                return None
        return None if self._closed.is_set() else reply

    def _usage(self, request, reply):
        if reply.usage is None:
            return None
        if reply.usage == "plausible":
            output = json.dumps([reply.text, reply.calls], ensure_ascii=False)
            read, written = (
                len(t.encode(errors="replace")) // BYTES_PER_TOKEN for t in (request.text, output)
            )
        else:
            read, written = reply.usage
        cap = request.max_tokens or written
        written = cap if reply.truncated else min(written, cap)
        with self._lock:
            self.input_tokens += read
            self.output_tokens += written
        return read, written


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # the client was killed, or gave up

    def do_GET(self):
        model = self.server.model
        if self.path == "/api/ps" and model.ollama_context:
            loaded = {"name": model.requests[-1].body["model"], "context_length": model.ollama_context}
            self._send(Reply(), "application/json", json.dumps({"models": [loaded]}).encode())
        else:
            self._send_error(fail(404, f"no such route: {self.path}"))

    def do_POST(self):
        model = self.server.model
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self._read_body()
        request = Request(self.path, headers, json.loads(sent), len(sent))
        route = self.path.partition("?")[0].replace(":", "/").rpartition("/")[2]
        if key := _COUNT_KEYS.get(route):
            self._send(Reply(), "application/json", json.dumps({key: len(sent) // BYTES_PER_TOKEN}).encode())
            return
        encode_reply = PROTOCOLS.get(route)
        if encode_reply is None:
            self._send_error(fail(404, f"no such route: {self.path}"))
            return
        reply = model._reply_to(request)
        if reply is None or reply.dropped:
            self.close_connection = True
        elif reply.status != 200 and reply.body is None:
            self._send_error(reply)
        elif reply.body is not None:
            self._send(reply, "application/json", reply.body)
        else:
            body, events = encode_reply(request, reply, model._usage(request, reply), next(model._ids))
            if model.ollama_context is not None:
                body["system_fingerprint"] = "fp_ollama"
            if request.body.get("stream") or "alt=sse" in self.path:
                self._send(reply, "text/event-stream", "".join(events).encode())
            else:
                self._send(reply, "application/json", json.dumps(body).encode())

    def _read_body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def _send_error(self, reply):
        error = {"type": "error", "error": {"type": reply.code, "message": reply.text}}
        self._send(reply, "application/json", json.dumps(error).encode())

    def _send(self, reply, content_type, body):
        self.send_response(reply.status)
        for name, value in {
            "content-type": content_type,
            "content-length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
