"""Which writes could add or change a served rule, judged before they are made."""

import random
import shutil
from pathlib import Path

import pytest

from reactor.permissions.rule_files import RuleFileDetector
from reactor.rules.from_files import ServedFiles, read_served
from reactor.rules.loading.search import ExcludedFolders
from reactor_core.limits import Limits
from tests.support.daemon import eventually

LIMITS = Limits()
RULE = b'{"name": "a", "source": {"kind": "webhook"}, "actions": [{"kind": "log", "text": "x"}]}'
WORKFLOW = b"workflows:\n  w: [{kind: log, text: x}]\n"
DATA = b'{"name": "ci", "status": "failed"}'
SIMILAR_DATA = b'{"source": "ci", "items": [{"kind": "test"}]}'


def read(paths, before=None):
    return read_served(paths, LIMITS, before or ServedFiles(), ExcludedFolders())


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    top = tmp_path_factory.mktemp("tree").resolve()
    for folder in ("rules/.store", "shared", "other"):
        (top / folder).mkdir(parents=True)
    (top / "rules/a.yaml").write_bytes(RULE)
    (top / "rules/.store/b.txt").write_bytes(WORKFLOW)
    (top / "rules/b.yaml").symlink_to("../other/hop")
    (top / "other/hop").symlink_to("../rules/.store/b.txt")
    (top / "rules/more").symlink_to("../shared")
    (top / "rules/later").symlink_to("../other/not/yet")
    paths = [top / "rules", top / "missing/rules"]
    return top, RuleFileDetector(paths, LIMITS, read(paths).rule_files())


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("rules/a.yaml", DATA),
        ("rules/b.yaml", None),
        ("other/hop", None),
        ("rules/.store/b.txt", DATA),
        ("rules/.store", DATA),
        ("rules", DATA),
        ("rules/deep/NEW.YML", RULE),
        ("rules/flows.yaml", WORKFLOW),
        ("rules/broken.json", RULE[:-1]),
        ("rules/link", None),
        ("shared/new.json", RULE),
        ("other/not", None),
        ("other/not/yet/new.yaml", RULE),
        ("missing", None),
        ("missing/rules", DATA),
        ("missing/rules/new.yaml", RULE),
    ],
)
def test_what_could_become_or_change_a_rule(tree, path, content):
    top, is_rule_file = tree
    assert is_rule_file(top / path, content)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("rules/ci-status.json", DATA),
        ("rules/ci-status.json", SIMILAR_DATA),
        ("rules/src/rules.py", RULE),
        ("rules/a.bak.yaml", RULE),
        ("rules/.github/new.yaml", RULE),
        ("rules/.store/new.yaml", RULE),
        ("rules/node_modules/a/new.yaml", RULE),
        ("rules/.venv/lib64", None),
        ("rules/node_modules", None),
        ("other/new.yaml", RULE),
        ("other/link", None),
        ("rules-old/new.yaml", RULE),
    ],
)
def test_what_the_daemon_would_never_load(tree, path, content):
    top, is_rule_file = tree
    assert not is_rule_file(top / path, content)


def test_a_later_change_sees_a_symlink_that_came_meanwhile(tmp_path):
    is_rule_file = RuleFileDetector([tmp_path], LIMITS)
    assert not is_rule_file(tmp_path / ".hidden/a.yaml", RULE)
    (tmp_path / "shown").symlink_to(".hidden")
    eventually(lambda: is_rule_file(tmp_path / ".hidden/a.yaml", RULE))


class RandomTree:
    """Files, folders and symlinks with so few names that they often meet."""

    FOLDERS = ("rules", "a", ".h", "node_modules")
    NAMES = (*FOLDERS, "r.yaml", "r.yaml", "s.JSON", "r.bak.yaml", "t.txt")

    def __init__(self, top, seed):
        self.top, self.random = top, random.Random(seed)

    def path(self):
        parts = self.random.choices(self.FOLDERS, (3, 2, 2, 1), k=self.random.randrange(3))
        return self.top.joinpath(*parts, self.random.choice(self.NAMES))

    def entry(self):
        """A file's content, or a symlink's target."""
        rule = RULE.replace(b'"a"', b'"r%d"' % self.random.randrange(10**6))
        return self.random.choice(
            [rule, rule, WORKFLOW, rule[:-1], DATA, SIMILAR_DATA, self.path(), self.path()]
        )

    def change(self, path, entry):
        """Each entry that a write removes or adds, as a change lists them. With None it only removes."""
        replaced = [each for each in path.parents if each.is_symlink() or each.is_file()][-1:] or [path]
        below = [] if replaced[0].is_symlink() else list(replaced[0].rglob("*"))
        old = [each for each in (*replaced, *below) if each.is_symlink() or each.is_file()]
        listed = [(each, None if each.is_symlink() else each.read_bytes()) for each in old]
        return replaced[0], listed + [(path, None if isinstance(entry, Path) else entry)] * bool(entry)

    def write(self, path, entry):
        replaced, _ = self.change(path, entry)
        if replaced.is_dir() and not replaced.is_symlink():
            shutil.rmtree(replaced)
        else:
            replaced.unlink(missing_ok=True)
        if entry:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(entry) if isinstance(entry, Path) else path.write_bytes(entry)


def loaded(served):
    return {
        (path.resolve(), name, str(each.document))
        for path, file in served.files.items()
        for name, each in (file.rules | file.workflows).items()
    }


def test_a_change_that_gets_no_never_alters_what_is_loaded(tmp_path):
    answers, altered = [], 0
    for seed in range(40):
        tree = RandomTree(tmp_path.resolve() / str(seed), seed)
        paths = [tree.top / "rules", tree.path()]
        served = read(paths)
        for step in range(30):
            path, entry = tree.path(), tree.entry() if step % 7 else None
            is_rule_file = RuleFileDetector(paths, LIMITS, served.rule_files())
            answers.append(any(is_rule_file(*each) for each in tree.change(path, entry)[1]))
            before = loaded(served)
            tree.write(path, entry)
            served = read(paths, served)
            if loaded(served) != before:
                altered += 1
                assert answers[-1], f"seed {seed}, step {step}: {path} <- {entry}"
    assert altered > 50 and answers.count(False) > len(answers) / 2
