"""Finds the secrets that lie in a workspace: those in files such as `.env`, and private keys."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from fnmatch import translate
from itertools import islice
from pathlib import Path

from reactor_core.credentials import looks_like_credential
from reactor_core.parsing.text import decode_text

_GLOBS = """
    .env .env.* .env-* *.env .envrc .envrc.* .flaskenv .dev.vars .secrets .npmrc .yarnrc.yml .pypirc .netrc
    .git-credentials *.tfvars secrets.json secrets.toml secrets.yaml secrets.yml credentials credentials.json
    credentials.toml client_secret*.json *service?account*.json *.pem *.key id_rsa id_ecdsa id_ed25519
"""
_FILE_NAME = re.compile("|".join(map(translate, _GLOBS.split())), re.IGNORECASE)
_LONGEST_PARTS = {max(re.split(r"[*?]", glob), key=len) for glob in _GLOBS.split()}
_NAME_PARTS = [part for part in _LONGEST_PARTS if sum(other in part for other in _LONGEST_PARTS) == 1]
"""Each name that a glob matches holds one of these."""
_EXAMPLE_NAME = re.compile(r"example|sample|template|\.dist\b", re.IGNORECASE)
_SKIPPED_FOLDERS = frozenset({".git", "node_modules", "site-packages", "__pycache__", "vendor", "target"})
_MAX_FOLDERS = 20_000
_MAX_FILE_SIZE = 256 * 1024

_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]+)["']?[ \t]*(?:[:=]|(?<=password)[ \t])[ \t]*"""
    r"""(?:"(?P<double>(?:[^"\\\n]|\\.)*)"|'(?P<single>[^'\n]*)'|(?P<bare>(?!//)[^\s{\[]\S*))"""
)
_URL_LOGIN = re.compile(r"://(?:([^/\s:@]*):)?([^/\s]+)@")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(.*?)-----END", re.DOTALL)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")
# Such as `postgres`, `change-me` or `3600`. Hiding these wherever they appear would wreck other text.
_ORDINARY = re.compile(r"(?:[A-Za-z][a-z]{0,11}(?:[ _.-]|$)){0,4}|[A-Z_]{1,20}|[0-9.]{1,9}")
_REFERENCE = re.compile(r"\$[{(]|\$[A-Z_]+$|[~.]*/[\w./-]*\.\w+$|true$|false$|-----")


def find_secrets(
    folder: Path, files_named: Callable[[Collection[str]], list[str] | None] = lambda _: None
) -> dict[Path, list[str]]:
    """The texts to redact, by file, from the top of the folder down. Paths are relative. It blocks.

    `files_named` is that of a `Workspace`. Where it has an answer, the folder need not be searched.
    """
    top = folder.resolve()
    found, examples = {}, set()
    listed = files_named(_NAME_PARTS)
    candidates = _searched(top) if listed is None else (top / path for path in _picked(listed))
    for path in (top / ".git" / "config", *candidates):  # A remote's URL may hold a token.
        if secrets := _secrets_in(_read(path, top)):
            if _EXAMPLE_NAME.search(path.name):
                examples.update(secrets)
            else:
                found[path.relative_to(top)] = secrets
    own = {path: [each for each in secrets if each not in examples] for path, secrets in found.items()}
    return {path: secrets for path, secrets in own.items() if secrets}


def _picked(paths: list[str]) -> Iterator[str]:
    for path in sorted(paths, key=lambda path: path.count("/")):
        *folders, name = path.split("/")
        if _FILE_NAME.match(name) and _SKIPPED_FOLDERS.isdisjoint(folders):
            yield path


def _searched(top: Path) -> Iterator[Path]:
    folders = [str(top)]
    for folder in islice(folders, _MAX_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED_FOLDERS:
                        folders.append(entry.path)
                elif _FILE_NAME.match(entry.name):
                    yield Path(entry)


def _read(path: Path, top: Path) -> str:
    """An agent may have left a pipe or a link here."""
    with suppress(OSError, RuntimeError):
        if path.resolve().is_relative_to(top) and path.is_file():
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return decode_text(file.read(_MAX_FILE_SIZE) or b"").text
    return ""


def _secrets_in(text: str) -> list[str]:
    secrets = [
        line for key in _PRIVATE_KEY.findall(text) for line in _KEY_LINE.findall(key.replace("\\n", " "))
    ]
    for user, password in _URL_LOGIN.findall(text):
        if user or len(password) > 16:  # Alone, a long name is a token.
            secrets.append(f"{user}:{password}@" if _ORDINARY.fullmatch(password) else password)
    for found in _ASSIGNMENT.finditer(text):
        name, value = found["name"], found["double"] or found["single"] or found["bare"] or ""
        if not value or _REFERENCE.match(value) or _URL_LOGIN.search(value):
            continue
        if looks_like_credential(name.replace("-", "_"), value):
            secrets.append(found[0] if len(value) < 6 or _ORDINARY.fullmatch(value) else value)
    return list(dict.fromkeys(secrets))
