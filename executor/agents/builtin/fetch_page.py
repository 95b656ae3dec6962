"""The tool that reads a web page, from the hosts that `agent.network` allows."""

import anyio
from anyio.to_thread import run_sync
from pydantic import Field

from executor.agents.base import AgentTask
from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.builtin.tools import AgentTool, ToolResult
from executor.excerpt import EVIDENCE, TOOL_OUTPUT, redacted
from reactor_core.errors import Repairable
from reactor_core.http import Reply
from reactor_core.media import media_of
from reactor_core.network.client import RestrictedClient
from reactor_core.network.policy import HostPolicy, HostRefused

_TIMEOUT = 60
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
_HTML = ("text/html", "application/xhtml+xml")
_NOT_TEXT = ("image/", "audio/", "video/", "font/", "application/pdf")


class FetchPage(AgentTool):
    """Read a web page as text."""

    url: str
    part: int = Field(1, ge=1)

    writes_files = False

    @property
    def subject(self) -> str:
        return self.url

    async def run(self, files: SandboxedFiles) -> ToolResult:
        url = self.url if "://" in self.url else f"https://{self.url}"
        reply = await _get(url, files.task)
        text = redacted(await run_sync(_text_of, reply, reply.redirected_to or url), files.environment)
        if not reply.ok:
            return ToolResult(f"HTTP {reply.status}\n{text[:EVIDENCE]}".strip(), ok=False)
        parts = _parts(text)
        if self.part > len(parts):
            raise Repairable(f"the page's last part is {len(parts)}")
        more = f"; for more, call again with part={self.part + 1}" * (self.part < len(parts))
        place = f"\n[part {self.part} of {len(parts)}{more}]" * (len(parts) > 1)
        return ToolResult((parts[self.part - 1] or "[no text]") + place)


async def _get(url: str, task: AgentTask) -> Reply:
    services = task.services
    client = RestrictedClient(services.limits, HostPolicy(task.options.network, services.processes.own_ports))
    try:
        return await client.request("GET", url, headers=_HEADERS, timeout=_TIMEOUT)
    except HostRefused as refusal:
        if task.sandbox and task.sandbox.on_refusal:
            task.sandbox.on_refusal(refusal)
        raise
    finally:
        with anyio.CancelScope(shield=True):
            await client.close()


def _text_of(reply: Reply, url: str) -> str:
    from executor.agents.builtin.page_text import page_text

    media = media_of(reply.headers.get("content-type", ""))
    text = media.decode(reply.body)
    if "\0" in text or (media.type.startswith(_NOT_TEXT) and not media.is_markup):
        raise Repairable(f"this is not text ({media.type or 'no type'}); download it with a command")
    return page_text(text, url) if media.type in _HTML else text


def _parts(text: str) -> list[str]:
    """Each part ends with a line, where one ends in its second half."""
    parts, start = [], 0
    while len(text) - start > TOOL_OUTPUT:
        limit = start + TOOL_OUTPUT
        end = text.rfind("\n", limit - TOOL_OUTPUT // 2, limit) + 1 or limit
        parts.append(text[start:end].removesuffix("\n"))
        start = end
    return [*parts, text[start:]]
