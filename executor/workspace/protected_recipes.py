"""Puts back the check recipes of a Makefile or a justfile, with the recipes and variables that they use.

The file is read as text and never run, so includes and computed names are not followed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from executor.workspace.protected_spans import (
    Span,
    apply_edits,
    edits_to_restore,
    is_check_name,
    reachable,
)


class _Syntax(NamedTuple):
    """Regular expressions for the parts of one kind of file. Each one's first group is a name."""

    variable: str
    header: str
    indent: tuple[str, ...]
    reference: str


_MAKE = _Syntax(
    variable=r" *(?:(?:export|override) +)*([\w.-]+)\s*(?::{1,3}|[?+!])?=",
    header=r" *([^\s:=#][^:=#]*)::?(?!=)",
    indent=("\t",),
    reference=r"\$[({](?:call +)?([\w.-]+)",
)
_JUST = _Syntax(
    variable=r"(?:(?:export|set|alias) +)?([\w-]+)\s*:=",
    header=r"""@?([\w-]+)(?:"[^"]*"|'[^']*'|[^:"'])*:(?!=)""",
    indent=("\t", " "),
    reference=r"([\w-]+)(?=[^{}\n]*\}\})",
)

# These change how every recipe runs. A variable's name is written with `$`, to keep it apart from a recipe's.
_ALWAYS = (".IGNORE", ".ONESHELL", "$SHELL", "$.SHELLFLAGS", "$MAKEFLAGS", "$shell")
_RUNNER_VARIABLES = ("$PYTEST_ADDOPTS", "$GOFLAGS", "$NODE_OPTIONS")
# A check often depends on the build, and a true fix may have to change the build.
_BUILD_NAME = r"(all|build|compile|install|deps|setup|generate|clean|venv)([-_].*)?|.*[./%$].*"
_BUILD_COMMAND = r"\$@|\$[({](CC|CXX)[)}]|\b(gcc|cc|clang|go build)\b"
_CALL = r"(?:\$[({]MAKE[)}]|\bmake\b|\bjust\b)([^;&|\n]*)"


class _Block(NamedTuple):
    """A recipe or an assignment, with its place in the file."""

    names: tuple[str, ...]
    start: int
    end: int
    header: str  # what follows the colon or the equals sign
    body: str


def restore_makefile(before: bytes, after: bytes) -> bytes:
    return _restore(before, after, _MAKE)


def restore_justfile(before: bytes, after: bytes) -> bytes:
    return _restore(before, after, _JUST)


def _restore(before: bytes, after: bytes, syntax: _Syntax) -> bytes:
    old_text, new_text = (data if data.endswith(b"\n") else data + b"\n" for data in (before, after))
    old_blocks, new_blocks = list(_blocks(old_text, syntax)), list(_blocks(new_text, syntax))
    names = _protected_names(old_blocks, new_blocks, syntax)
    old, new = (
        [
            Span(" ".join(block.names).encode(), block.start, block.end)
            for block in blocks
            if names.intersection(block.names)
        ]
        for blocks in (old_blocks, new_blocks)
    )
    restored = apply_edits(new_text, edits_to_restore(old_text, old, new, end=len(new_text)))
    return after if restored == new_text else restored


def _protected_names(old: list[_Block], new: list[_Block], syntax: _Syntax) -> set[str]:
    by_name: defaultdict[str, list[_Block]] = defaultdict(list)
    for block in old:
        for name in block.names:
            by_name[name].append(block)

    def builds(name: str) -> bool:
        bodies = (block.body for block in by_name[name])
        return bool(re.fullmatch(_BUILD_NAME, name) or re.search(_BUILD_COMMAND, "".join(bodies)))

    def uses(name: str) -> Iterator[str]:
        for block in by_name[name]:
            called = " ".join([block.header, *re.findall(_CALL, block.body)])
            words = re.findall(r"[\w./%-]+", called)
            yield from (word for word in words if by_name[word] and not builds(word))
            for line in block.body.splitlines():
                if not re.search(_BUILD_COMMAND, line):
                    yield from (f"${variable}" for variable in re.findall(syntax.reference, line))

    recipes = {name for block in old + new for name in block.names if re.fullmatch(r"[\w-]+", name)}
    checks = list(filter(is_check_name, recipes))
    return reachable([*checks, *_ALWAYS, *_RUNNER_VARIABLES], uses) if checks else set()


def _blocks(data: bytes, syntax: _Syntax) -> Iterator[_Block]:
    # Latin-1 takes any bytes, and keeps their offsets. A backslash at the end of a line joins the next one.
    text = data.decode("latin-1")
    matches = list(re.finditer(r"(?:.*\\\r?\n)*.*\n", text))
    lines = [match[0] for match in matches]
    index = 0
    while index < len(lines):
        line, first, last = lines[index], index, index
        names: tuple[str, ...] = ()
        header = body = ""
        if syntax is _MAKE and (found := re.match(r"(?:(?:export|override) +)*define +([\w.-]+)", line)):
            while last < len(lines) - 1 and not lines[last].lstrip().startswith("endef"):
                last += 1
            names, body = (f"${found[1]}",), "".join(lines[index + 1 : last])
        elif found := re.match(syntax.variable, line):
            names, body = (f"${found[1]}",), line[found.end() :]
        elif found := re.match(syntax.header, line):
            last = _recipe_end(lines, index, syntax)
            header, _, inline = line[found.end() :].partition("#")[0].partition(";")
            names, body = tuple(found[1].split()), inline + "".join(lines[index + 1 : last + 1])
            while first and lines[first - 1].startswith("["):  # a just attribute, such as [linux]
                first -= 1
        if names:
            yield _Block(names, matches[first].start(), matches[last].end(), header, body)
        index = last + 1


def _recipe_end(lines: list[str], header: int, syntax: _Syntax) -> int:
    """The index of a recipe's last line. Comments and whole conditionals may stand between its commands."""
    last, depth, has_command = header, 0, False
    for index in range(header + 1, len(lines)):
        line = lines[index]
        if not line.strip() or line.startswith("#"):
            continue
        if line.startswith(syntax.indent):
            has_command = True
        elif re.match(r" *if(n?eq|n?def)\b", line):
            depth += 1
        elif depth and re.match(r" *endif\b", line):
            depth -= 1
        elif not (depth and re.match(r" *else\b", line)):
            break
        if has_command and not depth:
            last, has_command = index, False
    return last
