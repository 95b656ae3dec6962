import os

import pytest

from reactor.home import Home
from reactor.settings import load_settings
from reactor_core.errors import InvalidInput


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("REACTOR_")]:
        monkeypatch.delenv(name)
    return Home(tmp_path)


def test_flags_beat_variables_which_beat_the_home_s_files(home, monkeypatch):
    home.config.write_bytes(
        b"\xef\xbb\xbfport: 1\r\nhost: a\r\nmodel: a\r\ntimezone: asia/tokyo\r\n"
        b"limits: {runs: 5, body_size: 2MiB}\r\nbudget: {cost_per_day: 1.50}\r\n"
    )
    (home.path / ".env").write_text("REACTOR_MODEL=b\nREACTOR_HOST=b\nOTHER_KEY=x\n")
    for name, value in {"PORT": "3", "HOST": "c", "LIMITS__RUNS": "7", "NOTIFY": "a://x b://y"}.items():
        monkeypatch.setenv(f"REACTOR_{name}", value)
    settings = load_settings(home, port=4, host=None)
    assert (settings.port, settings.host, settings.model, settings.timezone) == (4, "c", "b", "Asia/Tokyo")
    assert (settings.limits.runs, settings.limits.body_size, settings.notify) == (
        7,
        2 << 20,
        ("a://x", "b://y"),
    )
    assert (settings.budget.cost_per_day, settings.budget.tokens_per_day) == (1.5, 5_000_000)


@pytest.mark.parametrize("text", ["budget:", "budget:\n  tokens_per_day:"])
def test_an_empty_key_lifts_no_budget(home, text):
    home.config.write_text(text)
    assert load_settings(home).budget.tokens_per_day == 5_000_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("modle: x", 'did you mean "model"'),
        ("timezone: Europe/Berln", 'did you mean "Europe/Berlin"'),
        ("budget: {tokens_per_dya: 1}", "budget.tokens_per_dya"),
        ("- port", "name: value"),
    ],
)
def test_a_wrong_setting_is_named(home, text, cause):
    home.config.write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        load_settings(home)
