"""Which edits leave a rule the same rule."""

import random
from pathlib import Path

import pytest

from reactor.rules.definition import Definition, Origin, Provenance
from reactor.rules.identity import RuleIdentity
from reactor.rules.loading.loader import load_data
from reactor.rules.renames import find_renames

POLL = {"kind": "http-poll", "url": "https://example.com/a"}
COMMAND = {"kind": "command", "run": "date"}
FILES = {"kind": "file-watch", "path": "inbox/*.json"}
CRON = {"kind": "cron", "cron": "0 9 * * *"}
HOOK = {"kind": "webhook"}


def identity(source, base="/", name="job", text="x", **keys):
    document = {"name": name, "source": source, "actions": [{"kind": "log", "text": text}], **keys}
    (loaded,) = load_data(document).rules
    return RuleIdentity.of(Definition(loaded.rule, loaded.document, Provenance(Origin.FILE, Path(base))))


@pytest.mark.parametrize(
    ("source", "how", "what"),
    [
        (
            POLL,
            [{"every": "5m"}, {"cron": "@daily", "timezone": "UTC"}, {"headers": {"X-Api-Key": "k"}}],
            [{"url": "https://example.com/b"}, {"select": "h1"}, {"json": 1}, {"headers": {"Accept": "a/b"}}],
        ),
        (COMMAND, [{"every": "5m", "timeout": "1s"}], [{"run": "id"}, {"env": {"A": "b"}}, {"stream": True}]),
        (
            FILES,
            [{"settle": "2s", "existing": True, "changes": ["deleted"]}, {"path": "/inbox/*.json"}],
            [{"path": "inbox/*.csv"}, {"path": "outbox/*.json"}, {"tail": True}],
        ),
        (CRON, [{"catch_up": "none"}], [{"cron": "0 8 * * *"}, {"timezone": "Asia/Tokyo"}]),
        (HOOK, [{"auth": "none"}, {"path": "job"}], [{"path": "other"}]),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_only_what_is_watched_identifies_a_source(source, how, what):
    same = [identity(source | edit).watches_same_as(identity(source)) for edit in how + what]
    assert same == [True] * len(how) + [False] * len(what)


def test_a_rule_file_may_move_unless_its_source_then_reads_another_folder(tmp_path):
    here, there, gone = (tmp_path / name for name in ("here", "there", "gone"))
    here.mkdir()

    def same(source, old, **keys):
        return identity(source, there, **keys).watches_same_as(identity(source, old, **keys))

    assert same(COMMAND, here) and same({**FILES, "path": "../inbox"}, here)
    assert not same(COMMAND, here, workspace="project") and not same(FILES, here)
    assert same(COMMAND, gone, workspace="project") and same(FILES, gone)


def test_an_identity_comes_back_from_the_store_with_any_path():
    original = identity(FILES, "/a b/caf\udce9%20")
    assert RuleIdentity.unpack(original.pack()) == original


@pytest.mark.parametrize("seed", range(20))
def test_each_rule_is_found_under_its_new_name_however_the_names_change_hands(seed):
    chance, names = random.Random(seed), list("abcdefgh")
    sources = [chance.choice([POLL, COMMAND, FILES, CRON, HOOK]) for _ in range(5)]
    old, new = chance.sample(names, 5), chance.sample(names, 5)

    def served(names):
        return {name: identity(sources[n], name=name, text=str(n)) for n, name in enumerate(names)}

    found = find_renames(served(old), served(new), lambda name: name not in old)
    assert found == {before: after for before, after in zip(old, new, strict=True) if before != after}


def test_a_rule_with_other_work_or_another_auth_is_no_rename():
    for other in (identity(HOOK, name="b", text="y"), identity({**HOOK, "auth": "none"}, name="b")):
        assert find_renames({"a": identity(HOOK, name="a")}, {"b": other}, lambda _: True) == {}
