"""What `import reactor` gives, and the examples in its manual."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import reactor
from tests.support.daemon import ROOT

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


def python(code, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("REACTOR_")}
    command = [sys.executable, "-X", "dev", "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=env | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def test_importing_the_package_loads_nothing_else(tmp_path):
    code = "import sys; before = set(sys.modules); import reactor; print(*set(sys.modules) - before)"
    assert python(code, tmp_path).stdout.split() == ["reactor"]


def test_a_type_checker_sees_each_public_name_where_the_program_finds_it():
    tree = ast.parse(Path(reactor.__file__).read_text())
    (typed,) = (node.body for node in tree.body if isinstance(node, ast.If))
    seen = {alias.name: node.module for node in typed for alias in node.names}
    assert seen == {name: getattr(reactor, name).__module__ for name in reactor.__all__}
    assert not hasattr(reactor, "Reacter")


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_examples_run_and_leave_nothing_open(example, tmp_path):
    said = python(example, tmp_path).stderr
    # On a busy machine, asyncio's debug mode reports slow callbacks.
    assert re.sub(r"(?m)^Executing <.* took .* seconds\n", "", said) == ""
