"""Reactor: events in, guarded and verified work out.

Every command imports this package, so each name is loaded only when it is first used.
"""

__version__ = "0.2.0"

__all__ = [
    "Action",
    "ChangedFile",
    "Check",
    "Conflict",
    "Context",
    "Dangerous",
    "Diff",
    "Emitted",
    "Event",
    "Feed",
    "Finding",
    "InvalidInput",
    "NotFound",
    "Overloaded",
    "Reactor",
    "ReactorError",
    "Reading",
    "Repairable",
    "Result",
    "Rule",
    "Run",
    "SilenceReason",
    "Source",
    "SourceAccess",
    "Status",
    "StorageError",
    "Transient",
    "Trial",
    "register",
    "register_operator",
    "try_rule",
]

_EXPORTS = {
    "executor.actions.base": ("Action",),
    "executor.outcome": ("Result",),
    "executor.checks.base": ("Check", "Finding"),
    "executor.context": ("Context",),
    "reactor.embed.handle": ("Reactor",),
    "reactor.embed.kinds": ("register", "register_operator"),
    "reactor.embed.records": ("ChangedFile", "Diff", "Emitted", "Rule", "Run"),
    "reactor.insight.trial": ("Trial", "try_rule"),
    "reactor.store.records": ("Status",),
    "reactor_core.errors": (
        *("Conflict", "Dangerous", "InvalidInput", "NotFound", "Overloaded", "ReactorError"),
        *("Repairable", "StorageError", "Transient"),
    ),
    "reactor_core.event": ("Event", "Reading"),
    "sources.base": ("Feed", "SilenceReason", "Source", "SourceAccess"),
}

TYPE_CHECKING = False  # Type checkers take it as true, and `typing` need not be imported.
if TYPE_CHECKING:
    from executor.actions.base import Action
    from executor.checks.base import Check, Finding
    from executor.context import Context
    from executor.outcome import Result
    from reactor.embed.handle import Reactor
    from reactor.embed.kinds import register, register_operator
    from reactor.embed.records import ChangedFile, Diff, Emitted, Rule, Run
    from reactor.insight.trial import Trial, try_rule
    from reactor.store.records import Status
    from reactor_core.errors import (
        Conflict,
        Dangerous,
        InvalidInput,
        NotFound,
        Overloaded,
        ReactorError,
        Repairable,
        StorageError,
        Transient,
    )
    from reactor_core.event import Event, Reading
    from sources.base import Feed, SilenceReason, Source, SourceAccess
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
