"""The files in the owner's home that belong to an ACP agent: its login, settings, state and caches."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

_LAUNCHERS = {
    "bunx": (".bun/install/cache",),
    "env": (),
    "npx": (".npm",),
    "pipx": (".local/state/pipx",),
    "pnpm": (".local/share/pnpm/store",),
    "uv": (".local/share/uv",),
    "uvx": (".local/share/uv",),
}
"""Programs that start another, and where each keeps what it downloads."""
# By a word in the agent's command, as in `npx @agentclientprotocol/codex-acp`.
_LOGINS = {
    "claude": (".claude", ".claude.json", "Library/Keychains"),
    "codex": (".codex",),
    "dsh": (".dsh",),
    "gemini": (".gemini",),
    "opencode": (".local/share/opencode",),
}
_HOME_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "DSH_HOME", "GEMINI_CLI_HOME")
_XDG_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}
_SHARED_NAMES = ("", "config", "local")


def programs_of(argv: Sequence[str]) -> list[str]:
    """What the command may start, directly or through a launcher, as in `npx @deepseek-ai/dsh@latest`."""
    names = [PurePath(word).name.partition("@")[0] for word in argv]
    return names if names[0] in _LAUNCHERS else names[:1]


def own_logins(programs: Sequence[str]) -> set[Path]:
    return {Path.home() / name for agent in _known_agents(programs) for name in _LOGINS[agent]}


def own_state(programs: Sequence[str], env: Mapping[str, str]) -> set[Path]:
    """Where the agent may write: the usual folders that have its name, and the caches. It blocks.

    A known agent's folders are made, since it cannot add them to the read-only folders around them.
    """
    home, variables = Path.home(), {**os.environ, **env}
    *bases, cache = (Path(variables.get(name) or home / usual) for name, usual in _XDG_FOLDERS.items())
    named = {Path(env[name]) for name in _HOME_VARIABLES if env.get(name)}
    downloads = {home / name for name in _LAUNCHERS.get(programs[0], ())}
    needed = {cache, *named, *downloads}
    for agent in _known_agents(programs):
        needed |= {base / agent for base in bases} if agent == "opencode" else {home / f".{agent}"}
    needed = {folder for folder in needed if folder.is_absolute()}
    for folder in needed:
        with suppress(OSError):  # The agent says so itself, if it needs that folder.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {*programs, *(_words(program)[0] for program in programs), *_known_agents(programs)}
    usual = {
        folder
        for name in names.difference(_SHARED_NAMES)
        if re.fullmatch(r"\w[\w-]*", name)
        for folder in (home / f".{name}", *(base / name for base in bases))
        if folder.is_dir()
    }
    return needed | usual | own_logins(programs) | {home / "Library/Caches"}


def _known_agents(programs: Sequence[str]) -> set[str]:
    return {word for program in programs for word in _words(program) if word in _LOGINS}


def _words(program: str) -> list[str]:
    return re.split(r"[^a-z]+", program.lower())
