import contextlib
import io
import json
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from reactor.cli.output import show_json
from reactor.cli.times import relative
from reactor.words import safe
from tests.support.terminal import Terminal

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202egnp.exe\r[bold red]markup[/]\U000e0041"
seeded = settings(derandomize=True, database=None, deadline=None)
any_text = st.text(st.characters() | st.sampled_from(HOSTILE + "\ud800\u2066\x7f\n"))


def steering(text):
    kinds = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return {each for each in text if unicodedata.category(each) in kinds} - set("\u200c\u200d")


@seeded
@given(any_text)
def test_safe_text_holds_nothing_that_steers_a_terminal(text):
    assert not steering(safe(text))
    assert safe(safe(text)) == safe(text)


@pytest.mark.parametrize("text", ["构建\u3000完成", "می\u200cخواهم", "👩\u200d💻", "naïve\u00a0[bold]"])
def test_ordinary_text_of_any_script_stays_as_it_is(text):
    assert safe(text) == text


@seeded
@given(any_text.map(lambda text: text.encode(errors="ignore").decode()))
def test_json_is_safe_for_a_terminal_and_loses_nothing(text):
    with contextlib.redirect_stdout(io.TextIOWrapper(written := io.BytesIO())):
        show_json(text)
        printed = written.getvalue().decode().removesuffix("\n")
    assert not steering(printed)
    assert json.loads(printed) == text


@pytest.mark.parametrize(("offset", "words"), [(-200, "3m ago"), (7530, "in 2h5m"), (-90_030, "1d1h ago")])
def test_times_read_as_people_say_them(offset, words):
    assert relative((datetime.now(UTC) + timedelta(seconds=offset)).isoformat()) == words


def test_event_text_reaches_the_terminal_only_as_text(served):
    run = served.wait(served.hook("echo", HOSTILE, {"Content-Type": "text/plain"}).json["runs"][0])["id"]
    asking = served.fire("risky", {"text": HOSTILE, "file": "unused"})
    for arguments in (["history", "echo"], ["trace", run, "--full"], ["status", "echo"], ["trace", asking]):
        shown = Terminal(served, *arguments, columns=400).end().text
        assert steering(shown) == {"\n"}
        assert "[bold red]markup[/]" in shown and r"\u202e" in shown


@pytest.mark.parametrize("columns", [44, 80])
def test_a_table_fits_the_terminal(served, columns):
    table = Terminal(served, "list", "quiet", columns=columns).end().text.partition("\n!")[0].splitlines()
    assert table[1].startswith("quiet")
    assert max(map(cell_len, table)) <= columns


def test_a_piped_table_is_whole_and_plain(served):
    table = served.ok("list")
    assert "发给团队 and a good deal more than any narrow terminal could hold" in table
    assert "\x1b" not in table


def test_a_terminal_gets_colour_unless_told_not_to(served):
    assert "\x1b[32m" in Terminal(served, "list").end().raw
    assert "\x1b" not in Terminal(served, "list", env={"NO_COLOR": "1"}).end().raw
