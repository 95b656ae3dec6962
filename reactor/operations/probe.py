"""Reading a source once, to see its data before a rule is written for it."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import anyio
from typing_extensions import TypedDict

from reactor.insight.views import MAX_PAYLOAD_SHOWN
from reactor.operations.base import Call, operation
from reactor.operations.definitions import load_document, provenance_of
from reactor.permissions.ownership import Role
from reactor.rules.definition import Definition
from reactor.rules.identity import digest
from reactor.runtime import Runtime
from reactor_core.clock import format_duration
from reactor_core.errors import Forbidden, Transient
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip
from sources.base import Feed
from sources.templating import KeyRenderer

_TIMEOUT = 45


class ProbedReading(TypedDict):
    """What a source gave when it was read once. A long payload is cut short."""

    meta: dict[str, Json]
    payload: Json


class _ProbeFeed:
    """The part of a `Feed` that a probe uses. It saves no state, and takes no readings."""

    def __init__(self, runtime: Runtime, definition: Definition) -> None:
        self.services, self.watcher, self.timezone = runtime.services, runtime.watcher, runtime.zone
        self.base = self.workspace = definition.provenance.base
        self.sandbox = definition.source_sandbox(runtime.services)
        self.state: dict[str, Json] = {}

    async def stored(self) -> None:
        pass


@operation("POST", "/api/probe", Role.AGENT, writes=False)
async def probe_source(call: Call, source: dict[str, Json], base: Path | None = None) -> ProbedReading:
    """The payload and meta that the source gives now. An agent is held to the allow-list."""
    runtime, provenance = call.runtime, provenance_of(call, base)
    document = {"name": "probe", "source": source, "actions": [{"kind": "log", "text": ""}]}
    admission = call.admission()
    (definition,), _ = admission.definitions(load_document(runtime, document, provenance), provenance)
    if call.by_agent:
        if needs := admission.reviewer_with_drafts([], {}).review(definition).needs:
            raise Forbidden(
                f"a probe cannot wait for the owner, and this one needs {'; '.join(needs)}. "
                "Leave that out, or define the rule and have the owner confirm it"
            )
        call.scopes().claim(scope := call.scope())
        # No rule's name begins with a dot, so the probe's HOME is no rule's.
        name = f".probe-{digest(scope.session.encode())}"
        definition = replace(definition, rule=definition.rule.model_copy(update={"name": name}))
    with anyio.move_on_after(_TIMEOUT):
        probed = definition.rule.source
        if probed.managed:
            probed = KeyRenderer(runtime.services.environment).render(probed)
        reading = await probed.probe(cast(Feed, _ProbeFeed(runtime, definition)))
        payload, meta = runtime.services.environment.redact([reading.payload, dict(reading.meta)])
        return {"meta": meta, "payload": clip(payload, MAX_PAYLOAD_SHOWN)}
    raise Transient(f"the source gave nothing within {format_duration(_TIMEOUT)}")
