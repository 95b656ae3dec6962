"""Puts back the test settings in TOML, JSON and INI files, and keeps the agent's other settings."""

import io
import json
import re
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from executor.workspace.protected_spans import is_check_name, reachable

# The keys that lead to a value. In a pattern they are globs. A table in a list goes by its `name`.
_Keys = tuple[str, ...]

_PYTHON_TOOLS = "pytest coverage tox nox ruff mypy pyright basedpyright ty pylint flake8"
_PYPROJECT = (
    *(("tool", name) for name in _PYTHON_TOOLS.split()),
    ("tool", "hatch", "envs", "hatch-test"),
    ("tool", "hatch", "envs", "*", "scripts"),
    *(
        ("tool", *table, name)
        for table in (("poe", "tasks"), ("pdm", "scripts"), ("taskipy", "tasks"))
        for name in ("*test*", "*check*", "*lint*")
    ),
)
_CARGO_TARGET_LISTS = ("bin", "example", "bench")
_CARGO_MANIFEST = (
    ("test",),
    ("package", "autotests"),
    ("profile", "test"),
    ("lints",),
    ("workspace", "lints"),
    ("workspace", "default-members"),
    *(
        (*target, key)
        for target in (("lib",), *((kind, "*") for kind in _CARGO_TARGET_LISTS))
        for key in ("test", "doctest", "harness")
    ),
)
_CARGO_CONFIG = (("target", "*", "runner"), ("alias",), ("profile", "test"), ("env", "RUST_TEST_*"))
_PACKAGE_KEYS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig", "eslintIgnore", "xo")
_SETUP_CFG_SECTION = r"(tool:)?pytest|(coverage|tox):.*|(testenv|mypy|flake8|pylint)\b.*|test|aliases"
_NPMRC_LINE = rb"\s*(script-shell|node-options|ignore-scripts|if-present)\b"
_SCRIPT_CALL = r"\b(?:npm|pnpm|yarn|bun|run-[sp]|concurrently|node\s+--run)\b([^;&|]*)"


def restore_pyproject(before: bytes, after: bytes) -> bytes:
    return _restore_toml(before, after, _PYPROJECT)


def restore_cargo_manifest(before: bytes, after: bytes) -> bytes:
    return _restore_toml(before, after, _CARGO_MANIFEST)


def restore_cargo_config(before: bytes, after: bytes) -> bytes:
    return _restore_toml(before, after, _CARGO_CONFIG)


def restore_package_json(before: bytes, after: bytes) -> bytes:
    old, new = json.loads(before or b"{}"), json.loads(after or b"{}")
    scripts = _check_scripts(_scripts(old), _scripts(new))
    protected = [(key,) for key in _PACKAGE_KEYS] + [("scripts", _literal(name)) for name in sorted(scripts)]
    wanted, present = _select(old, protected), _select(new, protected)
    if wanted == present:
        return after
    _put_back(new, wanted=wanted, present=present)
    # The layout is kept, because a check may run a formatter.
    indent = re.search(rb'\n([ \t]+)"', after)
    text = json.dumps(new, indent=indent[1].decode() if indent else None, ensure_ascii=False)
    return text.encode() + after[len(after.rstrip()) :]


def restore_setup_cfg(before: bytes, after: bytes) -> bytes:
    import configparser

    old, new = (configparser.RawConfigParser(default_section="") for _ in range(2))
    for parser, data in ((old, before), (new, after)):
        parser.optionxform = str  # type: ignore[method-assign,assignment]
        try:
            parser.read_string(data.decode("utf-8-sig"))
        except configparser.Error as error:
            raise ValueError(str(error)) from error
    wanted, present = (
        {name: dict(parser[name]) for name in parser.sections() if re.fullmatch(_SETUP_CFG_SECTION, name)}
        for parser in (old, new)
    )
    if wanted == present:
        return after
    for name in present:
        new.remove_section(name)
    new.read_dict(wanted)
    text = io.StringIO()
    new.write(text)
    return text.getvalue().encode()


def restore_npmrc(before: bytes, after: bytes) -> bytes:
    wanted, present = (
        [line for line in data.splitlines() if re.match(_NPMRC_LINE, line)] for data in (before, after)
    )
    if wanted == present:
        return after
    others = [line for line in after.splitlines() if line not in present]
    return b"".join(line + b"\n" for line in others + wanted)


def _scripts(package: object) -> dict[str, Any]:
    if not isinstance(package, dict) or not isinstance(scripts := package.get("scripts", {}), dict):
        raise ValueError("package.json and its scripts must be objects")
    return scripts


def _check_scripts(old: Mapping[str, Any], new: Mapping[str, Any]) -> set[str]:
    """The names of the check scripts, of the scripts that they called, and of the hooks of both."""
    names = old.keys() | new.keys()

    def calls(name: str) -> Iterator[str]:
        yield from names & {f"pre{name}", f"post{name}"}
        for arguments in re.findall(_SCRIPT_CALL, str(old.get(name, ""))):
            for word in re.findall(r"[^\s\"'()]+", arguments):
                glob = re.sub(r"^(npm|pnpm|yarn|bun):", "", word)
                yield from (other for other in names if fnmatchcase(other, glob))

    return reachable(filter(is_check_name, names), calls)


def _literal(key: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", key)


def _restore_toml(before: bytes, after: bytes, patterns: Sequence[_Keys]) -> bytes:
    import tomllib

    text = after.decode("utf-8-sig")
    old, new = tomllib.loads(before.decode("utf-8-sig")), tomllib.loads(text)
    wanted, present = _select(old, patterns), _select(new, patterns)
    if wanted == present:
        return after

    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    _put_back(new, wanted=wanted, present=present)
    # Editing keeps the comments and the layout, but tomlkit cannot edit every mix of dotted keys and tables.
    with suppress(TOMLKitError, ValueError, KeyError):
        document = tomlkit.parse(text)
        _put_back(document, wanted=wanted, present=present)
        if tomllib.loads(edited := tomlkit.dumps(document)) == new:
            return edited.encode()
    return tomlkit.dumps(new).encode()


def _children(value: object) -> Mapping[str, Any]:
    if isinstance(value, list):
        return {str(item.get("name")): item for item in value if isinstance(item, Mapping)}
    return value if isinstance(value, Mapping) else {}


def _select(document: Mapping[str, Any], patterns: Sequence[_Keys]) -> dict[_Keys, Any]:
    """The values that the patterns match, by their keys."""
    selected: dict[_Keys, Any] = {}
    for pattern in patterns:
        level: dict[_Keys, Any] = {(): document}
        for glob in pattern:
            level = {
                (*keys, key): child
                for keys, value in level.items()
                for key, child in _children(value).items()
                if fnmatchcase(key, glob)
            }
        selected |= level
    return {
        keys: value
        for keys, value in selected.items()
        if not any(keys[:length] in selected for length in range(len(keys)))
    }


def _put_back(
    document: MutableMapping[str, Any], *, wanted: Mapping[_Keys, Any], present: Mapping[_Keys, Any]
) -> None:
    for keys in present.keys() - wanted.keys():
        del _table(document, keys[:-1])[keys[-1]]
    for keys, value in wanted.items():
        if keys not in present or present[keys] != value:
            _table(document, keys[:-1])[keys[-1]] = value


def _table(document: MutableMapping[str, Any], keys: _Keys) -> MutableMapping[str, Any]:
    """The table at these keys, which is made if it is missing."""
    value: Any = document
    for key in keys:
        if key in _children(value):
            value = _children(value)[key]
        elif isinstance(value, list) or (value is document and key in _CARGO_TARGET_LISTS):
            return {}  # a Cargo target that is gone needs no settings
        elif isinstance(value, MutableMapping):
            value[key] = {}
            value = value[key]
    if not isinstance(value, MutableMapping):
        raise ValueError(f"{'.'.join(keys)} must be a table")
    return value
