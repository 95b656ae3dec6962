"""The doctor's examination of a running daemon."""

from reactor import __version__
from reactor.engine.needs import NeedKind
from reactor.engine.problems import ProblemKind
from reactor.insight.doctor import Diagnosis, DiagnosisView, Health, examine_machine, with_rules
from reactor.operations.base import Call, operation
from reactor.operations.views import redacted

_EXAMINED_TOPICS: dict[str, str] = {
    ProblemKind.DAMAGE: "database",
    ProblemKind.CHAT: "chat",
    ProblemKind.NOTIFY: "notify",
}
"""The problems that the doctor also finds by itself, and so does not list twice."""
_DIAGNOSES: dict[str, tuple[str, Health]] = {
    NeedKind.STORAGE: ("database", Health.FAULT),
    ProblemKind.DAMAGE: ("database", Health.FAULT),
    ProblemKind.CHAT: ("chat", Health.FAULT),
    ProblemKind.NOTIFY: ("notify", Health.FAULT),
    NeedKind.MISTAKE: ("rule file", Health.FAULT),
}


@operation("GET", "/api/doctor")
async def doctor(call: Call) -> list[DiagnosisView]:
    """Home, disk, database, model, sandbox and every rule's preflight, and all else that needs the owner."""
    runtime, registry = call.runtime, call.runtime.registry
    found = [Diagnosis("daemon", Health.OK, f"version {__version__} at {runtime.url}")]
    found += await examine_machine(runtime.home, runtime.settings, runtime.services)
    found = with_rules(found, registry.rules, await runtime.needs.readiness.examine_all())
    faults = {each.topic for each in found if each.health is Health.FAULT}
    for need in await runtime.needs.all():
        # Each rule that cannot run is listed above.
        if need.kind is not NeedKind.CANNOT_RUN and _EXAMINED_TOPICS.get(need.kind) not in faults:
            topic, health = _DIAGNOSES.get(need.kind, ("rule" if need.rule else "daemon", Health.WARNING))
            found.append(Diagnosis(topic, health, need.text, need.rule))
    return [redacted(runtime, each.as_json()) for each in found]
