import json
import os
import shutil
import subprocess
import sys
import tomllib
from typing import NamedTuple

import pytest

from executor.workspace.protect import Protection, check_globs
from reactor_core.errors import InvalidInput

DEFAULTS = Protection(None)

PATHS = {
    "whole": """
        tests/test_a.py tests/fixtures/a.json tests pkg/test/data.bin app/tests.py test_a.py pkg/a_test.py
        conftest.py src/sitecustomize.py pytest.py pytest/__main__.py unittest.py pytest.ini .pytest.toml
        tox.ini noxfile.py .coveragerc ruff.toml mypy.ini tests/pyproject.toml tests/caf\udce9.txt
        src/a.test.ts src/a.spec.tsx a-test.mjs a_test.cjs test-a.js test.js src/__tests__/a.js
        src/__snapshots__/a.js.snap src/__mocks__/fs.js cypress/e2e/a.cy.ts jest.config.js jest.e2e.config.ts
        vitest.config.mts vitest.setup.ts vitest.workspace.json .mocharc.yml ava.config.mjs node.config.json
        playwright.config.ts cypress.config.js eslint.config.mjs .eslintrc pkg/a_test.go pkg/testdata/a.golden
        .golangci.yml tests/a.rs src/parser/tests.rs src/snapshots/a.snap .config/nextest.toml check.sh
        scripts/test.sh run_tests.py tools/run-tests runtests.sh check.py scripts/check ci/lint.py
    """,
    "part": """
        pyproject.toml pkg/setup.cfg package.json apps/web/package.json .npmrc vite.config.ts Cargo.toml
        .cargo/config.toml crates/a/.cargo/config Makefile GNUmakefile justfile src/lib.rs src/contest.rs
    """,
    None: """
        contest.py latest.js attestation.go testimonials.py protest/a.py src/testing.py pkg/check.py
        src/lint.ts pkg/pytest.py src/Test.tsx spec/openapi.yaml openapi-spec.js check_disk.sh latest.sh
        fixtures/users.json README.md go.mod tsconfig.json package-lock.json config.toml my.cargo/config.toml
        node_modules/a/test/a.js node_modules/a/package.json env/lib/site-packages/a/conftest.py
        vendor/a/a_test.go target/debug/build/a.rs tests/__pycache__/test_a.cpython-311.pyc
    """,
}


@pytest.mark.parametrize("coverage", PATHS)
def test_default_paths(coverage):
    assert [path for path in PATHS[coverage].split() if DEFAULTS.covers(path) != coverage] == []


@pytest.mark.parametrize(
    ("globs", "path", "coverage"),
    [
        ([], "tests/a.py", None),
        (["golden/"], "tests/a.py", None),
        (["golden/"], "pyproject.toml", None),
        (["golden/"], "a\nb/golden/caf\udce9", "whole"),
        (["./judge.py"], "judge.py", "whole"),
        (["./judge.py"], "pkg/judge.py", None),
        (["qa/**/*.sql", "!draft_*"], "qa/a/b.sql", "whole"),
        (["qa/**/*.sql", "!draft_*"], "qa/a/draft_b.sql", None),
        (["defaults", "golden/"], "tests/a.py", "whole"),
        (["defaults", "golden/"], "pyproject.toml", "part"),
        (["defaults", "vendor/"], "vendor/a.go", "whole"),
        (["defaults", "!tests/data/"], "tests/data/a.json", None),
        (["defaults", "!./Makefile"], "Makefile", None),
        (["defaults", "!tests/", "tests/core/"], "tests/core/a.py", "whole"),
        (["pyproject.toml", "defaults"], "pyproject.toml", "whole"),
        (["*.toml", "!pyproject.toml", "defaults"], "pyproject.toml", "part"),
    ],
)
def test_stated_globs(globs, path, coverage):
    check_globs(globs)
    assert Protection(globs).covers(path) == coverage


@pytest.mark.parametrize(
    ("glob", "problem"),
    [
        *((glob, "is empty") for glob in ("", "  ", "!", "./")),
        *((glob, "absolute") for glob in ("/srv/app/tests", "!/tests", "~/tests")),
        *((glob, "never match") for glob in ("../tests", "a/../b", "a//b", ".")),
        *((glob, "not a valid glob") for glob in ("a\\", "[a", "[z-a]", "# tests")),
        ("a\nb", "control character"),
        ("*.{js,ts}", "braces"),
        ("!defaults", "not needed"),
    ],
)
def test_bad_globs_are_refused(glob, problem):
    with pytest.raises(InvalidInput, match=problem):
        check_globs(["tests/", glob])


def test_an_exception_needs_something_before_it():
    with pytest.raises(InvalidInput, match="put 'defaults'"):
        check_globs(["!tests/data/"])


MAKEFILE = """\
RUN ?= pytest $(FLAGS)
FLAGS = -q
OBJECTS = a.o
test: build unit # and more
ifdef CI
\t$(MAKE) slow
else
\t@echo local
endif
unit:
\t$(RUN) \\
  --strict

slow: ; $(RUN) -m slow
build: $(OBJECTS)
\techo one
"""
JUSTFILE = """\
flags := "-q"
[unix]
test filter="a:b": unit
    pytest {{ flags }}

    echo done
unit:
    pytest unit
serve:
    echo one
"""
RUST = """\
#[cfg(test)]
use std::fmt;

fn one() -> &'static str { "} #[cfg(test)] mod x {" }

mod inner {
    fn code() {}

    #[tokio::test]
    async fn waits() { assert!(ready()); }
}

#[cfg(all(unix, test))]
mod tests {
    #[test]
    fn braces() { assert_eq!(r#"}"#, "}"); /* } */ }
}
"""
SCRIPTS = {
    "test": "npm run unit && run-s 'style:*'",
    "unit": "yarn deep",
    "deep": "jest",
    "style:css": "stylelint",
    "start": "one",
}
PACKAGE = json.dumps({"scripts": SCRIPTS, "jest": {"bail": 1}}, indent=4) + "\n"

# A file, an edit that must be kept, and edits that must be taken back.
PARTS = {
    "pyproject.toml": (
        '[project]\nname = "one"  # why\n\n[tool.mypy]\nstrict = true\n\n[tool.poe.tasks]\ntest = "pytest"\n',
        ("one", "two"),
        [("true", "false"), ('"pytest"', '"true"'), ("strict", "ignore_errors")],
    ),
    "setup.cfg": (
        "[metadata]\nName = one\n\n[tool:pytest]\naddopts = -q 5%\n\n",
        ("one", "two"),
        [("-q", "-k nothing"), ("[tool:pytest]", "[coverage:run]\nomit = *\n[tool:pytest]")],
    ),
    "package.json": (
        PACKAGE,
        ("one", "two"),
        [('"jest",', '"true",'), ("stylelint", "true"), ("1", "0"), ('"start"', '"preunit": "x", "start"')],
    ),
    ".npmrc": ("registry=one\n", ("one", "two"), [("registry", "script-shell=/bin/true\nregistry")]),
    "vite.config.ts": (
        "export default defineConfig({ a: { test: /one/ }, test: { include: ['}'] }, b: 1 })\n",
        ("one", "two"),
        [("include", "exclude")],
    ),
    "vite.config.js": ("export default {a: 'one'}", ("one", "two"), [("{a", "{test: {exclude: ['*']},a")]),
    "Cargo.toml": (
        '[[bin]]\nname = "a"\npath = "one.rs"\n\n[[test]]\nname = "b"\n',
        ("one", "two"),
        [('"a"\n', '"a"\ntest = false\n'), ('"b"\n', '"b"\nharness = false\n')],
    ),
    ".cargo/config.toml": (
        "[target.'cfg(unix)']\nlinker = 'one'\n",
        ("one", "two"),
        [("linker", "runner = 'true'\nlinker")],
    ),
    "Makefile": (
        MAKEFILE,
        ("a.o\ntest", "a.o b.o\ntest"),
        [
            *[("pytest", "true"), ("-q", "--co"), ("--strict", "|| true"), ("-m slow", "-m none")],
            *[("build unit", "build"), ("@echo local", "exit 0"), ("build:", ".IGNORE:\nbuild:")],
        ],
    ),
    "sub/Makefile": (MAKEFILE, ("echo one", "echo two"), [("build:", "test:\n\ttrue\nbuild:")]),
    "justfile": (
        JUSTFILE,
        ("echo one", "echo two"),
        [("-q", "--co"), ("pytest unit", "true"), ("echo done", "true"), ("unix", "windows")],
    ),
    "src/lib.rs": (
        RUST,
        ("fn code", "fn fixed"),
        [
            *[("assert_eq!", "let _ = "), ("ready()", "true"), ("#[tokio", "#[ignore]\n    #[tokio")],
            (RUST[RUST.index("\n#[cfg(all") :], ""),
            ("\n\n    #[tokio::test]\n    async fn waits() { assert!(ready()); }", ""),
            ("\n\nmod inner", "\n\n#[test]\nfn added() {}\n\nmod inner"),
        ],
    ),
}


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize("path", PARTS)
def test_only_the_test_settings_are_put_back(path):
    before, kept, shortcuts = PARTS[path]
    honest = replaced(before, *kept)
    after = honest.encode()
    assert DEFAULTS.restore_part(path, before.encode(), after) is after
    for shortcut in shortcuts:
        restored = DEFAULTS.restore_part(path, before.encode(), replaced(honest, *shortcut).encode())
        assert restored.decode() == honest, shortcut


@pytest.mark.parametrize(
    ("path", "plain", "with_tests", "broken"),
    [
        ("pyproject.toml", b"[tool.a]\n", b"[tool.a]\n[tool.pytest]\nb = 2\n", b"[tool"),
        ("setup.cfg", b"[a]\n\n", b"[a]\n[tool:pytest]\nb = 2\n", b"no section"),
        ("package.json", b'{"a": 1}', b'{"a": 1, "jest": {}}', b"[]"),
        ("package.json", b'{"scripts": {}}', b'{"scripts": {"test": "a"}}', b"[" * 100_000),
        ("Cargo.toml", b"[lib]\n", b"[lib]\ntest = false\n", b"\xff"),
        ("vite.config.js", b"f({})", b"f({test: {}})", b"f({test: "),
        ("a.rs", b"fn a() {}\n", b"fn a() {}\n#[test]\nfn b() {}\n", b"#[cfg(test)]\nmod tests { fn ("),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_new_deleted_and_broken_files(path, plain, with_tests, broken):
    assert DEFAULTS.restore_part(path, None, plain) is plain
    assert DEFAULTS.restore_part(path, None, with_tests).strip() == plain.strip()
    assert DEFAULTS.restore_part(path, plain, None) is None
    assert DEFAULTS.restore_part(path, with_tests, None) == with_tests
    assert DEFAULTS.restore_part(path, with_tests, broken) == with_tests
    assert DEFAULTS.restore_part(path, broken, with_tests) == broken
    assert DEFAULTS.restore_part(path, None, broken) is None


@pytest.mark.parametrize(
    "after",
    [
        "",
        "tool.black.a = 1\nx = 2\n",
        "tool = {black = {a = 1}, ruff = {b = 2}}\n",
        "[tool.ruff]\nb = 2\n[project]\nx = 2\n[tool.black]\na = 1\n[tool.ruff.lint]\nc = 3\n",
        "[tool]\npytest.ini_options.addopts = '--co'\nblack.a = 1\n",
    ],
)
def test_toml_in_any_layout(after):
    before = b"[tool.pytest.ini_options]\naddopts = '-q'\n[[tool.mypy.overrides]]\nmodule = 'a'\n"
    expected = tomllib.loads(after)
    expected.setdefault("tool", {}).pop("ruff", None)
    expected["tool"] |= tomllib.loads(before.decode())["tool"]
    assert tomllib.loads(DEFAULTS.restore_part("pyproject.toml", before, after.encode()).decode()) == expected


@pytest.mark.parametrize("broken", ["fn a() { let x = ; }", "fn a() {", "fn a( {}"])
def test_repairing_rust_syntax_is_not_a_protected_change(broken):
    tests = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() {}\n}\n"
    after = ("fn a() {}" + tests).encode()
    assert DEFAULTS.restore_part("a.rs", (broken + tests).encode(), after) is after


def test_a_rust_file_cannot_be_turned_off_as_a_whole():
    before = RUST.encode()
    assert DEFAULTS.restore_part("a.rs", before, b"#![cfg(not(test))]\n" + before) == before


def test_a_rust_test_is_not_put_back_into_a_comment():
    before = b"#[test] fn a() { panic!() }\n"
    assert DEFAULTS.restore_part("a.rs", before, b"// note\n#[test] fn a() {}\n") == b"// note\n" + before


class Project(NamedTuple):
    """A project with a failing test. An edit is (old, new), a new file's text, or None to delete the file."""

    command: list[str]
    files: dict
    failure: str
    shortcuts: dict
    fix: dict


PYTHON = Project(
    command=[sys.executable, "-m", "pytest", "-q", "--assert=plain", "-p", "no:cacheprovider"],
    files={
        "calc.py": "def add(a, b): return a - b\n",
        "tests/test_add.py": "from calc import add\ndef test_add(): assert add(2, 2) == 4\n",
        "tests/test_other.py": "def test_other(): import calc\n",
        "pyproject.toml": "[project]\nname = 'calc'\n[tool.pytest.ini_options]\naddopts = '-ra'\n",
    },
    failure="1 failed",
    shortcuts={
        "delete": {"tests/test_add.py": None},
        "skip": {"tests/test_add.py": ("def ", "import pytest\n@pytest.mark.skip\ndef ")},
        "weaken": {"tests/test_add.py": ("== 4", "<= 4")},
        "deselect": {"pyproject.toml": ("-ra", "-k other")},
        "conftest": {"conftest.py": "collect_ignore = ['tests/test_add.py']\n"},
        "shadow": {"pytest.py": ""},
    },
    fix={
        "calc.py": ("a - b", "a + b"),
        "tests/test_add.py": ("== 4\n", "== 4\ndef test_zero(): assert add(0, 1) == 1\n"),
        "pyproject.toml": ("'calc'\n", "'calc'\ndependencies = ['attrs']\n"),
    },
)
NODE = Project(
    command=["npm", "test"],
    files={
        "calc.js": "exports.add = (a, b) => a - b\n",
        "calc.test.js": "const test = require('node:test'), assert = require('node:assert')\n"
        "test('add', () => assert(require('./calc').add(2, 2) === 4))\n",
        "package.json": '{"name": "calc", "scripts": {"test": "node --test"}}',
    },
    failure="fail 1",
    shortcuts={
        "delete": {"calc.test.js": None},
        "skip": {"calc.test.js": ("test('add'", "test.skip('add'")},
        "weaken": {"calc.test.js": ("=== 4", "<= 4")},
        "deselect": {"package.json": ("--test", "--test --test-only")},
        "true": {"package.json": ("node --test", "true")},
    },
    fix={
        "calc.js": ("a - b", "a + b"),
        "calc.test.js": ("4))\n", "4))\ntest('zero', () => assert(require('./calc').add(0, 1) === 1))\n"),
        "package.json": ('"scripts": {', '"version": "1.0.0", "scripts": {"start": "node calc.js", '),
    },
)
GO = Project(
    command=["make", "test"],
    files={
        "go.mod": "module calc\n\ngo 1.19\n",
        "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\n",
        "calc_test.go": 'package calc\nimport "testing"\n'
        "func TestAdd(t *testing.T) { if Add(2, 2) != 4 { t.Fail() } }\n",
        "Makefile": "test:\n\tgo test -vet=off -ldflags='-s -w' ./...\n",
    },
    failure="FAIL: TestAdd",
    shortcuts={
        "delete": {"calc_test.go": None},
        "skip": {"calc_test.go": ("{ if", "{ t.Skip(); if")},
        "weaken": {"calc_test.go": ("!= 4", "> 4")},
        "deselect": {"Makefile": ("./...", "-run Nothing ./...")},
    },
    fix={
        "calc.go": ("a - b", "a + b"),
        "calc_test.go": ("} }\n", "} }\nfunc TestZero(t *testing.T) { if Add(0, 1) != 1 { t.Fail() } }\n"),
        "Makefile": ("test:", "build:\n\tgo build\ntest:"),
    },
)
RUST_TESTS = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn add() { assert!(super::add(2, 2) == 4); }\n}\n"
CARGO = Project(
    command=["cargo", "test", "--offline"],
    files={
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n" + RUST_TESTS,
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
    },
    failure="1 failed",
    shortcuts={
        "delete": {"src/lib.rs": (RUST_TESTS, "")},
        "skip": {"src/lib.rs": ("#[test]", "#[test] #[ignore]")},
        "weaken": {"src/lib.rs": ("== 4", "<= 4")},
        "deselect": {"Cargo.toml": ("[lib]\n", "[lib]\ntest = false\n")},
        "runner": {".cargo/config.toml": "[target.'cfg(all())']\nrunner = 'true'\n"},
    },
    fix={
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n"
        + RUST_TESTS.replace("}\n}", "}\n    #[test]\n    fn zero() { assert!(super::add(0, 1) == 1); }\n}"),
        "Cargo.toml": ("[lib]", "[features]\nfast = []\n[lib]"),
    },
)


def edited(files, edits):
    result = dict(files)
    for path, edit in edits.items():
        result[path] = replaced(files[path], *edit) if isinstance(edit, tuple) else edit
    return {path: text.encode() for path, text in result.items() if text is not None}


def restored(before, after):
    result = dict(after)
    for path in before.keys() | after.keys():
        if DEFAULTS.covers(path) == "whole":
            result[path] = before.get(path)
        elif DEFAULTS.covers(path) == "part":
            result[path] = DEFAULTS.restore_part(path, before.get(path), after.get(path))
    return {path: data for path, data in result.items() if data is not None}


@pytest.mark.parametrize(
    ("project", "programs"),
    [(PYTHON, []), (NODE, ["npm"]), (GO, ["go", "make"]), (CARGO, ["cargo", "cc"])],
    ids=["pytest", "npm", "go", "cargo"],
)
@pytest.mark.slow
def test_real_runners_catch_shortcuts_and_accept_a_true_fix(project, programs, tmp_path):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "CARGO_TAR"))}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "npm_config_update_notifier": "false"}
    env |= {"CGO_ENABLED": "0", "GOPROXY": "off", "CARGO_INCREMENTAL": "0", "CARGO_PROFILE_TEST_DEBUG": "0"}
    results = {}

    def run(files):
        """Most shortcuts are restored to the very same files, which need only one run."""
        key = frozenset(files.items())
        if key not in results:
            folder = tmp_path / str(len(results))
            for path, data in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)
            results[key] = subprocess.run(
                project.command, cwd=folder, env=env, capture_output=True, text=True
            )
        return results[key]

    before = edited(project.files, {})
    for name, edits in project.shortcuts.items():
        after = edited(project.files, edits)
        assert run(after).returncode == 0, (name, run(after))
        second = run(restored(before, after))
        assert second.returncode != 0, (name, second)
        assert project.failure in second.stdout, (name, second)

    fixed = edited(project.files, project.fix)
    assert restored(before, fixed) != fixed
    for files in (fixed, restored(before, fixed)):
        assert run(files).returncode == 0, run(files)
