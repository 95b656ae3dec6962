"""Sends an HTTP request."""

import re
from typing import ClassVar, Literal

from pydantic import Field

from executor.actions.base import Action
from executor.context import Context
from executor.excerpt import bounded
from executor.outcome import Result
from executor.shared_keys import RequestKeys, host_of
from reactor_core.event import Json
from reactor_core.fields import Method
from reactor_core.http import failure_for_status
from reactor_core.parsing.json_text import dump
from reactor_core.templates import JsonTemplate, render_json, render_url, variables

_SUMMARY = re.compile(r"\brun\s*(?:\.\s*summary|[\[|]|\}\})")
_PREVIEWED_EVENT = 2000


class WebhookAction(RequestKeys, Action):
    """The `webhook` action."""

    kind: Literal["webhook"] = "webhook"
    method: Method = "POST"
    body: JsonTemplate = Field(None, alias="json", description="by default the event")

    uses_workspace: ClassVar[bool] = False

    async def run(self, context: Context) -> Result:
        url = render_url(self.url, context.scope)
        headers = {"idempotency-key": context.key}
        if (body := self._body(context)) is not None:
            headers["content-type"] = "application/json"
            body = dump(body)
        if self.headers:
            headers |= self.rendered_headers(context)
        headers["reactor-depth"] = str(context.depth)
        reply = await context.services.http.request(
            self.method, url, headers=headers, body=body, timeout=self.timeout
        )
        note = f"{self.method} {host_of(url)} answered {reply.status}"
        output = context.evidence(reply.body) if reply.body else ""
        if not reply.ok:
            raise failure_for_status(reply.status, f"{note}{output and f': {output}'}", reply.headers)
        return Result(context.parsed(reply.body), note, details={"output": output} if output else {})

    def _body(self, context: Context) -> Json:
        if self.body is not None:
            return render_json(self.body, context.scope)
        return None if self.method in ("GET", "HEAD") else context.event_document()

    def preview(self, context: Context) -> dict[str, Json]:
        body = self._body(context)
        if self.body is None:  # the event is shown beside its preview already
            body = bounded(body, context.services.environment, _PREVIEWED_EVENT)
        url = render_url(self.url, context.scope)
        return {"text": f"{self.method} {url}", "headers": self.rendered_headers(context), "json": body}

    def describe(self) -> str:
        return f"send a {self.method} to {host_of(self.url)}"

    def is_report(self) -> bool:
        written = [self.url, self.headers, self.body]
        used = variables(written)
        return "steps" in used or ("run" in used and _SUMMARY.search(dump(written).decode()) is not None)
