"""What `reactor serve` prints once it is ready."""

import os
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

from reactor.cli.formatting import by_state
from reactor.cli.output import Span, Tone, say, show_json
from reactor.engine.rules.registry import RuleState
from reactor.runtime import Runtime
from reactor.words import counted

_MAX_MISTAKES_SHOWN = 5
_EXAMPLE = "hello"


def show_banner(runtime: Runtime, as_json: bool) -> None:
    registry = runtime.registry
    mistakes = [str(mistake) for mistake in registry.mistakes]
    if as_json:
        show_json({"url": runtime.url, "rules": len(registry.rules), "mistakes": mistakes})
        return
    states = Counter(registry.state(live).value for live in registry.rules.values())
    say()
    say(Span("Reactor is ready", Tone.GOOD), f" at {runtime.url} with {by_state(states)}. Ctrl-C stops it.")
    if mistakes:
        say(
            Span(f"{counted(len(mistakes), 'mistake')} in rule files; save a fix and it is loaded:", Tone.BAD)
        )
    for mistake in mistakes[:_MAX_MISTAKES_SHOWN]:
        say("  ", mistake)
    if len(mistakes) > _MAX_MISTAKES_SHOWN:
        say("  …")
    say("Try this in another terminal:")
    for command in _things_to_try(runtime):
        say("  ", Span(command, Tone.ACCENT))
    say()


def _things_to_try(runtime: Runtime) -> list[str]:
    reactor, rules = command_to_type(), runtime.registry.rules
    home = [f"export REACTOR_HOME={shlex.quote(str(runtime.home.path))}"] if os.getenv("REACTOR_HOME") else []
    if not rules:
        return [*home, f"{reactor} define RULE_FILE", f"{reactor} open"]
    return [
        *home,
        *_example_request(runtime, reactor),
        *(f"{reactor} {each}" for each in ("list", "history", "open")),
    ]


def _example_request(runtime: Runtime, reactor: str) -> list[str]:
    """A request to try on the example's hook. No other hook gets one, since it may do real work."""
    live = runtime.registry.rules.get(_EXAMPLE)
    if not live or runtime.registry.state(live) is not RuleState.ACTIVE:
        return []
    source = live.definition.rule.source
    if (path := source.hook_path(live.name)) is None or "auth" in source.model_fields_set:
        return []
    header = f'"Authorization: Bearer $({reactor} token --webhook)"'
    url = shlex.quote(f"{runtime.url}/hooks{path}")
    return [f"""curl -H {header} -d '{{"name": "Ada"}}' {url}"""]


def command_to_type() -> str:
    """How another terminal in this folder reaches this same program."""
    script = Path(sys.argv[0]).absolute()
    if script.suffix == ".py":
        return shlex.join([sys.executable, "-m", "reactor"])
    # uv puts the program on the PATH of its child alone.
    if "UV" in os.environ:
        if Path(sys.prefix) == Path.cwd() / ".venv" and Path("pyproject.toml").exists():
            return "uv run reactor"
    elif (found := shutil.which("reactor")) and script.samefile(found):
        return "reactor"
    return shlex.quote(str(script))
