import json
from urllib.parse import quote, quote_plus

import pytest

from reactor_core.environment import Environment
from reactor_core.errors import Repairable

SECRET = 'p@ss "wörd"/1'


def test_the_process_wins_over_the_file_and_edits_are_picked_up(tmp_path, monkeypatch):
    monkeypatch.setenv("T_BOTH", "process")
    environment = Environment(tmp_path)
    assert environment.get("T_FILE") is None
    (tmp_path / ".env").write_text("T_BOTH=file\nT_FILE=one")
    assert (environment.get("T_BOTH"), environment.get("T_FILE")) == ("process", "one")
    (tmp_path / ".env").write_text("T_FILE=three")
    assert environment.get("T_FILE") == "three"
    (tmp_path / ".env").unlink()
    assert environment.get("T_FILE") is None


def test_a_file_is_read_as_people_save_it(tmp_path):
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfT_A = a \r\n# note\r\nexport T_B='b c'\r\nT_C=${HOME}\r\n")
    assert [Environment(tmp_path).get(name) for name in ("T_A", "T_B", "T_C")] == ["a", "b c", "${HOME}"]


@pytest.mark.parametrize(
    "saved", ["T_A=é\r\n".encode("utf-16"), "# Müller\n".encode("cp1252") + "T_A=é".encode()]
)
def test_a_file_from_windows_is_read(tmp_path, saved):
    (tmp_path / ".env").write_bytes(saved)
    assert Environment(tmp_path).get("T_A") == "é"


@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "the value of T_A"), ("utf-16-le", "it")])
def test_an_unreadable_file_is_named(tmp_path, encoding, cause):
    (tmp_path / ".env").write_text("T_A=pässword", encoding=encoding)
    with pytest.raises(Repairable, match=rf"\.env: {cause} is not UTF-8"):
        Environment(tmp_path).get("T_A")


@pytest.mark.parametrize("spelt", [SECRET, quote(SECRET), quote_plus(SECRET), json.dumps(SECRET)[1:-1]])
def test_a_value_that_was_read_is_redacted_at_any_depth(tmp_path, monkeypatch, spelt):
    monkeypatch.setenv("T_SECRET", SECRET + "\n")
    environment = Environment(tmp_path)
    value = {"a": [{spelt: f"x{spelt}x"}], "n": 1}
    environment.peek("T_SECRET")
    assert environment.redact(value) is value
    environment.get("T_SECRET")
    assert environment.redact(value) == {"a": [{"[redacted]": "x[redacted]x"}], "n": 1}
    assert spelt in value["a"][0]


def test_model_keys_are_redacted_before_any_rule_reads_them(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_MODEL_KEY", "from-process")
    (tmp_path / ".env").write_text("DEEPSEEK_API_KEY=from-file")
    assert Environment(tmp_path).redact("from-process from-file") == "[redacted] [redacted]"


def test_a_secret_within_another_leaves_nothing_of_either(tmp_path):
    environment = Environment(tmp_path)
    environment.protect("abcdef")
    environment.protect("abcdef-ghi")
    assert environment.redact("abcdef-ghi abcdef") == "[redacted] [redacted]"


def test_very_short_values_are_left_alone(tmp_path):
    environment = Environment(tmp_path)
    for value in ("", "1", "main"):
        environment.protect(value)
    assert environment.redact("exit 1 on main") == "exit 1 on main"


def test_derived_secrets_in_use_stay_while_old_ones_go(tmp_path):
    environment = Environment(tmp_path)
    for n in range(100):
        environment.protect_derived("in-every-run")
        environment.protect_derived(f"once-{n:03}")
    assert environment.redact(["in-every-run", "once-099", "once-000"]) == [
        "[redacted]",
        "[redacted]",
        "once-000",
    ]
