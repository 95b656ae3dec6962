"""Sign-in links for the task centre, and the replies for the widget's read-only key."""

from html import escape

from typing_extensions import TypedDict

from reactor.engine.rules.registry import RuleState
from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.rules import list_rules
from reactor.operations.runs import find_run, list_runs, trace_views
from reactor.permissions.browser_tokens import LINK, BrowserTokens, widget_key
from reactor.permissions.ownership import Caller, Role
from reactor.store.records import Status
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.trace import StepKind

_MAX_WIDGET_ROWS = 30


class SignInLink(TypedDict):
    """A link that signs one browser in."""

    url: str
    expires_at: Timestamp


class WidgetTag(TypedDict):
    """The widget's script tag, its parts, and the origins on which it works."""

    src: str
    key: str
    tag: str
    origins: list[str]


class WidgetHealth(TypedDict):
    """Whether a rule's source can be read."""

    ok: bool


class WidgetRule(TypedDict):
    """What the widget may know of a rule."""

    name: str
    description: str
    state: RuleState
    source: str
    next_at: Timestamp | None
    health: WidgetHealth


class WidgetRun(TypedDict):
    """What the widget may know of a run."""

    id: str
    rule: str
    status: Status
    reason: str | None
    failure: str | None
    tokens: int
    created_at: Timestamp
    finished_at: Timestamp | None


class WidgetStepData(TypedDict):
    """The tokens that a step spent, if it spent any, and how deep a condition is nested."""

    tokens: int | None
    depth: int | None


class WidgetStep(TypedDict):
    """One step of a run's trace, without its details."""

    time: Timestamp
    kind: StepKind
    text: str
    ok: bool | None
    data: WidgetStepData


@operation("POST", "/api/sign-in-links")
async def sign_in_link(call: Call) -> SignInLink:
    """A link that signs one browser in as the owner. It works once, and for two minutes."""
    now, site = clock.now(), call.runtime.settings.site(call.runtime.url)
    code = BrowserTokens(call.runtime.state_store, call.runtime.owner_token, LINK).issue(now)
    # A fragment reaches no server's log and no Referer.
    return {"url": f"{site}/#/sign-in/{code}", "expires_at": rfc3339(now + LINK.lifetime)}


@operation("GET", "/api/widget")
async def widget_tag(call: Call) -> WidgetTag:
    """The script tag that shows the widget on the allowed origins, with its read-only key."""
    site = call.runtime.settings.site(call.runtime.url)
    source, key = f"{site}/widget.js", widget_key(call.runtime.owner_token)
    tag = f'<script src="{escape(source)}" data-key="{key}" async></script>'
    return {"src": source, "key": key, "tag": tag, "origins": call.runtime.settings.widget_origins}


@operation("GET", "/api/widget/rules", Role.VIEWER)
async def widget_rules(call: Call, search: str = "") -> list[WidgetRule]:
    """The first rules by name, without their definitions."""
    rules = await list_rules(_as_owner(call), search=search, limit=_MAX_WIDGET_ROWS)
    return [
        {
            "name": rule["name"],
            "description": rule["description"],
            "state": rule["state"],
            "source": rule["source"],
            "next_at": rule["next_at"],
            "health": {"ok": rule["health"]["ok"]},
        }
        for rule in rules
    ]


@operation("GET", "/api/widget/runs", Role.VIEWER)
async def widget_runs(call: Call, status: Status | None = None) -> list[WidgetRun]:
    """The newest runs, without their results."""
    return [
        {
            "id": run["id"],
            "rule": run["rule"],
            "status": run["status"],
            "reason": run["reason"],
            "failure": run["failure"],
            "tokens": run["tokens"],
            "created_at": run["created_at"],
            "finished_at": run["finished_at"],
        }
        for run in await list_runs(_as_owner(call), status=status, limit=_MAX_WIDGET_ROWS)
    ]


@operation("GET", "/api/widget/runs/{id}", Role.VIEWER)
async def widget_trace(call: Call, id: str) -> list[WidgetStep]:
    """A run's steps, one line each: no payload, arguments or output beyond what a line quotes.

    The steps of a change are left out, since their lines name folders, files and branches.
    """
    steps = await trace_views(call.runtime, (await find_run(call.runtime, id)).number)
    shown = (step for step in steps if step["kind"] != StepKind.CHANGE)
    return [
        {**step, "data": {"tokens": step["data"].get("tokens"), "depth": step["data"].get("depth")}}
        for step in shown
    ]


def _as_owner(call: Call) -> Call:
    return Call(call.runtime, Caller(Role.OWNER))
