"""Letting a browser in, and what the widget's read-only key may see."""

import time
from html import escape

from reactor.operations.base import Call, Caller, Role, operation
from reactor.operations.rules import list_rules
from reactor.operations.runs import find_run, list_runs
from reactor.operations.views import View, moment
from reactor.permissions.browser_tokens import LINK, BrowserTokens, widget_key
from reactor.permissions.origins import widget_origins

_GLANCED = 30
_RULE_KEYS = ("name", "description", "state", "source", "next_at")
_RUN_KEYS = ("id", "rule", "status", "reason", "failure", "tokens", "created_at")


@operation("POST", "/api/sign-in-links")
async def sign_in_link(call: Call) -> View:
    """A link that signs one browser in as the owner. It works once, and for two minutes."""
    now, site = time.time(), call.runtime.settings.site(call.runtime.url)
    code = BrowserTokens(call.runtime.state_store, call.runtime.owner_token, LINK).issue(now)
    # A fragment reaches no server's log and no Referer.
    return {"url": f"{site}/#/sign-in/{code}", "expires_at": moment(now + LINK.lifetime)}


@operation("GET", "/api/widget")
async def widget_tag(call: Call) -> View:
    """The script tag that shows the widget on the allowed origins, with its read-only key."""
    site = call.runtime.settings.site(call.runtime.url)
    source, key = f"{site}/widget.js", widget_key(call.runtime.owner_token)
    tag = f'<script src="{escape(source)}" data-key="{key}" async></script>'
    return {"src": source, "key": key, "tag": tag, "origins": widget_origins(call.runtime.settings)}


@operation("GET", "/api/widget/rules", Role.VIEWER)
async def widget_rules(call: Call, search: str = "") -> list[View]:
    """The first rules by name, without their definitions."""
    rules = await list_rules(_as_owner(call), search, limit=_GLANCED)
    return [
        {key: rule[key] for key in _RULE_KEYS} | {"health": {"ok": rule["health"]["ok"]}} for rule in rules
    ]


@operation("GET", "/api/widget/runs", Role.VIEWER)
async def widget_runs(call: Call) -> list[View]:
    """The newest runs, without their results."""
    return [{key: run[key] for key in _RUN_KEYS} for run in await list_runs(_as_owner(call), limit=_GLANCED)]


@operation("GET", "/api/widget/runs/{id}", Role.VIEWER)
async def widget_trace(call: Call, id: str) -> list[View]:
    """A run's steps, one line each: no payload, arguments or output beyond what a line quotes."""
    steps = await call.runtime.reads.trace((await find_run(call.runtime, id)).number)
    return [
        {**step, "time": moment(step["time"]), "data": {"tokens": step["data"].get("tokens")}}
        for step in steps
    ]


def _as_owner(call: Call) -> Call:
    return Call(call.runtime, Caller(Role.OWNER))
