"""An agent's side of Reactor: the official MCP client, and the HTTP API with the agent's token."""

import json
import sys
from contextlib import ExitStack, asynccontextmanager, contextmanager
from urllib.parse import quote

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


class Refusal(Exception):
    """The error that a tool or the API answered with."""


def scope_headers(folder, session):
    headers = {"Reactor-Folder": folder, "Reactor-Session": session}
    return {name: quote(str(value)) for name, value in headers.items() if value}


class Conversation:
    """Each tool is a method, which gives the parsed reply or raises `Refusal`."""

    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def tools(self):
        return self._portal.call(self.client.list_tools).tools

    def text(self, tool, /, **arguments):
        result = self._portal.call(self.client.call_tool, tool, arguments)
        if result.is_error:
            raise Refusal(result.content[0].text)
        return result.content[0].text

    def __getattr__(self, tool):
        return lambda **arguments: json.loads(self.text(tool, **arguments))


@contextmanager
def _conversation(client):
    with start_blocking_portal() as portal, ExitStack() as stack:
        entered = stack.enter_context(portal.wrap_async_context_manager(client))
        try:
            yield Conversation(portal, entered)
        finally:
            stack.close()  # Here, so that the client does not wrap a test's failure in groups.


def over_stdio(daemon, folder=None, session=None, mode="auto"):
    arguments = ["-m", "reactor", "mcp", *(["--session", session] if session else [])]
    server = StdioServerParameters(
        command=sys.executable, args=arguments, env=daemon.env, cwd=folder or daemon.work
    )
    return _conversation(Client(server, mode=mode))


def over_http(daemon, folder=None, session=None, mode="auto", token="agent"):
    """With `folder=False` it names none."""
    headers = scope_headers(daemon.work if folder is None else folder, session)
    headers["Authorization"] = f"Bearer {daemon.token(token)}"

    @asynccontextmanager
    async def client():
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{daemon.url}/mcp", http_client=http), mode=mode) as entered,
        ):
            yield entered

    return _conversation(client())


class RawAgent:
    """Does what the tools of the same names do, straight through the API."""

    def __init__(self, daemon, folder=None, session=None):
        self._daemon, self._headers = daemon, scope_headers(folder or daemon.work, session)

    def api(self, method, path, body=None):
        reply = self._daemon.request(method, f"/api/{path}", body, self._headers, "agent")
        assert reply.status < 500, self._daemon.log[-3000:]
        if reply.status != 200:
            raise Refusal(reply.json["error"])
        return reply.json

    def reactor_define(self, **rule):
        return self.api("POST", "rules", rule)[0]

    def reactor_update(self, name, unset=(), **keys):
        return self.api("PUT", f"rules/{name}", {"changes": dict.fromkeys(unset) | keys})

    def reactor_list(self):
        return {"rules": self.api("GET", "rules")}

    def reactor_status(self, name):
        return self.api("GET", f"rules/{name}")

    def reactor_remove(self, name):
        return self.api("DELETE", f"rules/{name}")

    def reactor_pause(self, name):
        return self.api("POST", f"rules/{name}/pause")

    def reactor_resume(self, name):
        return self.api("POST", f"rules/{name}/resume")

    def reactor_run(self, name, **body):
        return self.api("POST", f"rules/{name}/run", body)

    def reactor_history(self, name=None, run=None):
        if run:
            return self.api("GET", f"runs/{run}")
        return {"runs": self.api("GET", f"runs?rule={name}" if name else "runs")}

    def reactor_workflow(self, name=None, actions=None, remove=False):
        if name is None:
            return {"workflows": self.api("GET", "workflows")}
        return self.api(
            *(
                ("DELETE", f"workflows/{name}")
                if remove
                else ("PUT", f"workflows/{name}", {"actions": actions})
            )
        )

    def reactor_probe(self, source):
        return self.api("POST", "probe", {"source": source})

    def reactor_explain(self, name):
        return self.api("GET", f"rules/{name}/explain")

    def reactor_test(self, name=None, rule=None, **event):
        return self.api("POST", "dry-run", _subject(name, rule) | event)

    def reactor_backtest(self, name=None, rule=None):
        return self.api("POST", "backtest", _subject(name, rule))[0]

    def cron_add(self, **task):
        return self.api("POST", "tasks", task)

    def cron_update(self, id, **changes):
        return self.api("PUT", f"tasks/{id}", changes)

    def cron_list(self):
        return {"tasks": self.api("GET", "tasks")}


def _subject(name, rule):
    return {"text": json.dumps({"name": "draft", **rule})} if rule else {"name": name}


def confirm(daemon, name):
    fingerprint = daemon.api("GET", f"rules/{name}")["confirmation"]["fingerprint"]
    return daemon.api("POST", f"rules/{name}/confirm", {"fingerprint": fingerprint})


def state(daemon, name):
    return daemon.api("GET", f"rules/{name}")["state"]
