"""Which files a project uses to judge itself, and what they were like before an agent changed them.

A file is protected as a whole (a test), or in part (the test settings in `pyproject.toml`).
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

from executor.workspace import protected_code, protected_recipes, protected_settings
from reactor_core.errors import InvalidInput

Coverage = Literal["whole", "part"]

_DEFAULTS = "defaults"

# Other people's code, and what a test run itself writes.
_IGNORED_FOLDERS = frozenset(
    {"node_modules", "site-packages", "vendor", "target", ".git", ".venv", ".tox", ".nox"}
    | {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
)
_TEST_FOLDERS = frozenset(
    {"test", "tests", "Tests", "e2e", "cypress", "testdata", "test_data", "test-data"}
    | {"unit_tests", "unittests", "integration_tests", "integration-tests"}
    | {"__tests__", "__test__", "__mocks__", "__snapshots__", "__fixtures__"}
)

_JS = r"[cm]?[jt]sx?"
_CHECK = r"(tests?|checks?|lint|verify|ci)([-_]all)?"
_WHOLE_NAMES = (
    # Python
    r"test_.*\.py|.*_tests?\.py|tests?\.py|conftest\.py|(site|user)customize\.py",
    r"\.?pytest\.(ini|toml)|tox\.(ini|toml)|(nox|tox)file\.py|\.coveragerc(\.toml)?|unittest\.cfg|nose2\.cfg",
    r"\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc(\.toml)?|pyrightconfig\.json|ty\.toml",
    # JavaScript and TypeScript
    rf".*[._-]test\.{_JS}|.*[._](spec|cy|e2e|e2e-spec|test-d)\.{_JS}|test(-.*)?\.{_JS}|.*\.snap(shot)?",
    rf"(jest|vitest|ava|playwright|playwright-ct|cypress)([.-].+)?\.(config|setup)(\..+)?\.({_JS}|json)",
    rf"vitest\.(workspace|projects)\.({_JS}|json)|setupTests\.{_JS}|karma\.conf\.{_JS}|nyc\.config\.{_JS}",
    r"\.(mocharc|nycrc|c8rc|taprc)(\.\w+)?|(cypress|jasmine|node\.config)\.json",
    rf"eslint\.config\.{_JS}|\.eslintrc(\.\w+)?|\.eslintignore|biome\.jsonc?",
    # Go and Rust
    r".*_test\.go|\.golangci\.(ya?ml|toml|json)",
    r"(.*_)?tests\.rs|nextest\.toml|\.?clippy\.toml",
    # Scripts
    rf"({_CHECK}|run[-_]?checks?|test[-_].*|.*[-_]tests?)\.(sh|bash|zsh|ps1|bat|cmd)|.*\.bats",
    r"run[-_]?(all[-_])?tests?(\.\w+)?",
)
_WHOLE_PATHS = (
    # `python -m pytest` imports these in place of the runner.
    r"(_?pytest|unittest)(\.py|/__(init|main)__\.py)",
    # Deeper in a package, `check.py` is ordinary source.
    rf"((.*/)?(scripts?|\.?ci)/|bin/|tools/)?({_CHECK}|run[-_]?checks?)(\.(py|[cm]?[jt]s))?",
)

_Restorer = Callable[[bytes, bytes], bytes]
_RESTORERS: dict[str, _Restorer] = {
    "pyproject.toml": protected_settings.restore_pyproject,
    "setup.cfg": protected_settings.restore_setup_cfg,
    "package.json": protected_settings.restore_package_json,
    ".npmrc": protected_settings.restore_npmrc,
    "Cargo.toml": protected_settings.restore_cargo_manifest,
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), protected_recipes.restore_makefile),
    **dict.fromkeys(("justfile", "Justfile", "JUSTFILE", ".justfile"), protected_recipes.restore_justfile),
    **{
        f"vite.config.{suffix}": protected_code.restore_vite_config
        for suffix in ("js", "mjs", "cjs", "ts", "mts", "cts")
    },
}


class Protection:
    """The files that a rule's `protect` key names.

    None stands for the defaults. Stated globs are gitignore-style and protect whole files, and the last one
    that matches decides. The entry `defaults` stands for the default set.
    """

    def __init__(self, globs: Sequence[str] | None) -> None:
        entries = [_DEFAULTS] if globs is None else globs
        self._last_first = [None if glob == _DEFAULTS else _compile(glob) for glob in reversed(entries)]

    def covers(self, path: str) -> Coverage | None:
        """How much of a file is protected. The path is POSIX, and relative to the workspace."""
        path = path.replace("\n", "\0")  # a dot in a regular expression matches no newline
        found: Coverage | None = None
        for entry in self._last_first:
            if entry is None:
                found = _default_coverage(path)
                if found == "whole":
                    break
            elif entry[0].search(path):
                return "whole" if entry[1] else found
        return found

    def restore_part(self, path: str, before: bytes | None, after: bytes | None) -> bytes | None:
        """The agent's file with only its tests and test settings put back. None means no file.

        Returns `after` itself if those are the same. Returns `before` if a side does not parse, or if the
        agent deleted a file that held some.
        """
        if before == after:
            return after
        restore = _restorer(path)
        if restore is None:
            return before
        left = after or b""
        try:
            restored = restore(before or b"", left)
        except (ValueError, RecursionError):
            return before
        if restored == left:
            return after
        return before if after is None else restored


def check_globs(globs: Sequence[str] | None) -> None:
    """Refuse a glob that is malformed or can never match."""
    for glob in globs or ():
        _compile(glob)
    if globs and globs[0].startswith("!"):
        raise InvalidInput(f"{globs[0]!r} has nothing to leave out: put {_DEFAULTS!r} or a glob before it")


def _compile(glob: str) -> tuple[re.Pattern[str], bool]:
    """A glob's regular expression, and whether a match protects the file (False after `!`)."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    body = glob.removeprefix("!")
    if problem := _glob_problem(body):
        raise InvalidInput(f"{glob!r} {problem}")
    if glob == f"!{_DEFAULTS}":
        raise InvalidInput(f"{glob!r} is not needed: stated globs replace the defaults")
    negation = glob.removesuffix(body)
    try:
        pattern = GitIgnoreSpecPattern(negation + (body[1:] if body.startswith("./") else body))
    except (ValueError, re.error):
        pattern = None
    if pattern is None or pattern.regex is None:
        raise InvalidInput(rf"{glob!r} is not a valid glob: write \[, \\ or \# for the character itself")
    return pattern.regex, not negation


def _glob_problem(glob: str) -> str | None:
    names = glob.rstrip().removeprefix("./").removesuffix("/").split("/")
    if glob.startswith(("/", "~/")):
        return "is an absolute path: write it relative to the workspace (./NAME matches only at the top)"
    if names == [""]:
        return "is empty: write a glob such as tests/, or ** for every file"
    if {"", ".", ".."}.intersection(names):
        return "can never match: write a path inside the workspace, without '..', '.' or '//'"
    if "\0" in glob or "\n" in glob:
        return "holds a control character: write each glob as its own entry"
    if re.search(r"(?<!\\)\{[^{}]*,[^{}]*\}", glob):
        return "has braces, which these globs do not expand: write each glob as its own entry"
    return None


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


def _default_coverage(path: str) -> Coverage | None:
    names = path.split("/")
    if not _IGNORED_FOLDERS.isdisjoint(names):
        return None
    if (
        not _TEST_FOLDERS.isdisjoint(names)
        or _any_of(_WHOLE_NAMES).fullmatch(names[-1])
        or _any_of(_WHOLE_PATHS).fullmatch(path)
    ):
        return "whole"
    return "part" if _restorer(path) else None


def _restorer(path: str) -> _Restorer | None:
    if path.endswith(".rs"):
        return protected_code.restore_rust
    if f"/{path}".endswith(("/.cargo/config.toml", "/.cargo/config")):
        return protected_settings.restore_cargo_config
    return _RESTORERS.get(path.rpartition("/")[2])
