"""The files of the demonstration: a project whose test fails, and a rule that has it repaired."""

from pathlib import Path

from reactor_core.errors import InvalidInput

RULE_FILE = "fix-the-build.yaml"
STATUS_FILE = "ci-status.json"
FAILED_BUILD = '{"build": 42, "status": "failed"}'

RULE = """\
name: fix-the-build
source: {kind: file-watch, path: ci-status.json, existing: true}
conditions:                    # judged without a model
  - {field: $.status, op: eq, value: failed}
goal: Build {{ payload.build }} failed. Find out why, and repair it.
workspace: ./shop              # the agent gets a private copy of it
verify:                        # must also pass with the tests as they were
  - {kind: command, run: python3 -m unittest}
agent: {repair: 1}             # one more try if the check fails
review: true                   # the change waits for you
guards:
  budget: {runs_per_day: 5, tokens_per_run: 200000}
"""

_CART = '''\
def total(items):
    """The price of a cart. Each item is a price and a quantity."""
    return sum(price for price, quantity in items)
'''

_TEST = """\
import unittest

from cart import total


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([(5, 2), (3, 1)]), 13)
"""

_FILES = {
    RULE_FILE: RULE,
    STATUS_FILE: '{"build": 41, "status": "passed"}\n',
    "shop/cart.py": _CART,
    "shop/test_cart.py": _TEST,
}


def write_project(folder: Path) -> None:
    """The folder must be new or empty, so that nothing of the user's is overwritten."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} is in use; give the demonstration a new or an empty folder")
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
