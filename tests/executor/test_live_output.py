import random

import pytest

from executor.live_output import tail_of
from reactor.cli.live_output import LiveOutput
from reactor_core.redaction import Redactor

SECRETS = ["QZ-ÄÖ密-XQZ", "KEY1\nKEY2\nKEY3"]
redactor = Redactor()
redactor.hide_only(SECRETS)


@pytest.mark.parametrize("secret", [*SECRETS, "QZ-Ä\x1b[1;31mÖ密-XQZ"])
def test_no_part_of_a_secret_shows_wherever_the_output_has_stopped(secret):
    output = f"one\n{secret} two\n".encode()
    for end in range(4, len(output) + 1):
        text = tail_of(output[:end], redactor).text
        assert text.startswith("one\n")
        assert set(text) <= set("one\n[redacted] two"), text
    assert text.split() == ["one", "[redacted]", "two"]


def test_long_output_is_bounded_and_its_cut_splits_no_secret():
    for padding in range(30):
        tail = tail_of((SECRETS[0] * 9000 + "." * padding + "\nend").encode(), redactor)
        assert tail.cut
        assert len(tail.text) <= 8000
        assert set(tail.text) <= set("[redacted].\nend")


def test_a_progress_bar_shows_its_last_state_without_colours():
    assert tail_of(b"\x1b[32mok\x1b[0m\r\n10%\r50%\r", redactor).text == "ok\n50%"


def test_a_follower_gets_each_line_once_or_is_told_how_many_it_missed():
    chance, follower, got = random.Random(1), LiveOutput(), []
    output, end = "".join(f"{number}\n" for number in range(40_000)).encode(), 0
    while end < len(output):
        end += chance.choice([3, 500, 5000, 30_000])
        tail = tail_of(output[:end], redactor)
        streams = {"stdout": {"text": tail.text, "first_line": tail.first_line}}
        command = {"number": 1, "elapsed": 2, "stderr": {"text": "", "first_line": 1}, **streams}
        for line in follower.new_lines({"running_commands": [command]}, with_command=False):
            got += [None] * int(line.split()[1].replace(",", "")) if "left out" in line else [int(line)]
    assert len(got) == 40_000
    assert None in got
    assert all(line in (None, number) for number, line in enumerate(got))
