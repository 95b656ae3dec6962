"""The `agent` keys that an outside agent cannot honour are refused, so that none seems to hold."""

from collections.abc import Mapping

from executor.agents.options import AgentOptions
from reactor_core.errors import InvalidInput


def refuse_keys(options: AgentOptions, reasons: Mapping[str, str]) -> None:
    """`reasons` has the back end's own keys to refuse, each with why and what to do instead."""
    refused = {"tools": "it brings its own tools; remove the key, or use the built-in agent", **reasons}
    if not options.network:
        refused["network"] = (
            "it needs the network to reach its model; remove the key, or use the built-in agent"
        )
    for key, reason in refused.items():
        if key in options.model_fields_set:
            raise InvalidInput(f'the "{options.backend}" back end cannot honour agent.{key}: {reason}')
