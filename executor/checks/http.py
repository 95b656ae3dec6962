"""A server must answer well."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import anyio
from pydantic import Field, field_validator

from conditions.matcher import check_all
from conditions.nodes import Leaf, Node, describe, leaves
from conditions.operators.base import BaselineOperator
from conditions.outline import outline
from conditions.parse import Conditions
from executor.checks.base import Check, Finding
from executor.context import Context
from executor.shared_keys import RequestKeys, host_of
from reactor_core.clock import format_duration
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import Method
from reactor_core.http import Reply, failure_for_status
from reactor_core.templates import Scope, render_json, render_url, variables

_MAX_WAIT = 60


class HttpCheck(RequestKeys, Check):
    """The `http` check."""

    kind: Literal["http"] = "http"
    method: Method = "GET"
    conditions: Conditions = Field((), description="on the reply; their values may be templates")

    looks_outside: ClassVar[bool] = True

    @field_validator("conditions")
    @classmethod
    def _need_no_memory(cls, conditions: tuple[Node, ...]) -> tuple[Node, ...]:
        for leaf in leaves(conditions):
            if isinstance(leaf.operator, BaselineOperator):
                raise InvalidInput(f'a check reads once, so "{leaf.op}" has nothing to compare with; use eq')
            variables(leaf.value)
        return conditions

    async def run(self, context: Context, before: Json) -> Finding:
        """A server that asks for a short wait is asked once more, since it has not judged the work."""
        url = render_url(self.url, context.scope)
        headers = self.rendered_headers(context) | {"reactor-depth": str(context.depth)}
        ask = partial(context.services.http.request, self.method, url, headers=headers, timeout=self.timeout)
        finding = self._judge(context, url, reply := await ask())
        wait = None if finding.passed else failure_for_status(reply.status, "", reply.headers).retry_after
        if wait is None:
            return finding
        if wait > max(_MAX_WAIT, self.timeout):
            advice = f"it asks to wait {format_duration(wait)}, which is longer than the check's timeout"
            return replace(finding, text=f"{finding.text}; {advice}")
        await anyio.sleep(wait)
        finding = self._judge(context, url, await ask())
        return replace(finding, text=f"{finding.text} (it first asked to wait {format_duration(wait)})")

    def _judge(self, context: Context, url: str, reply: Reply) -> Finding:
        conditions = self._rendered(context.scope)
        text = f"{host_of(url)} answered {reply.status}"
        if not (reply.ok or any(_judges_status(leaf, reply.status) for leaf in leaves(conditions))):
            return Finding(False, text, context.evidence(reply.body))
        meta = {"ok": reply.ok, "status": reply.status, "headers": reply.headers, "elapsed": reply.elapsed}
        passed, verdicts = check_all(conditions, context.parsed(reply.text), meta)
        # A verdict cuts its values short, and half a secret would no longer be recognised.
        seen = [[verdict.values, verdict.expected] for verdict in verdicts]
        if context.services.environment.redact(seen) is seen:
            lines = ["  " * line.depth + line.text for line in outline(conditions, verdicts)]
        else:
            lines = [
                f"{leaf.describe()}: {'yes' if verdict.result else 'no'}"
                for leaf, verdict in zip(leaves(self.conditions), verdicts, strict=True)
            ]
        if conditions:
            text += ", and its conditions hold" if passed else ", but its conditions do not hold"
        return Finding(passed, text, "\n".join(lines))

    def _rendered(self, scope: Scope) -> Sequence[Node]:
        if not any(variables(leaf.value) for leaf in leaves(self.conditions)):
            return self.conditions
        return _Filled.model_validate({"conditions": _filled(self.conditions, scope)}).conditions

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": _requirement(render_url(self.url, context.scope), self._rendered(context.scope))}

    def describe(self) -> str:
        return _requirement(host_of(self.url), self.conditions)


class _Filled(Config):
    conditions: Conditions


def _judges_status(leaf: Leaf, status: int) -> bool:
    """A condition on the time or a header must not let an error pass. It may be meant for a redirect."""
    selector = leaf.selector
    return selector.in_meta and (status < 400 or selector.path.steps[:1] not in (("elapsed",), ("headers",)))


def _filled(nodes: Sequence[Node], scope: Scope) -> list[dict[str, Json]]:
    """Only values are templates: event text never becomes a path or an operator."""
    return [
        node.as_json() | ({"value": render_json(node.value, scope)} if node.written_value else {})
        if isinstance(node, Leaf)
        else {node.join.value: _filled(node.members, scope)}
        for node in nodes
    ]


def _requirement(address: str, conditions: Sequence[Node]) -> str:
    return f"{address} answers" + (f" and {describe(conditions)}" if conditions else " with a 2xx status")
