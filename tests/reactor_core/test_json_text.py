import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.parsing.json_text import clip, dump, parse, payload_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b'\xef\xbb\xbf{"a":\r\n1}\r\n', {"a": 1}),
        ('\ufeff["é"]', ["é"]),
        ('["é"]'.encode("utf-16"), ["é"]),
        (rb'["cut \ud83d", "\uDE00", "\ud83d\ude00", "\\ud83d"]', ["cut \ufffd", "\ufffd", "😀", "\\ud83d"]),
        (b'["caf\xe9"]', ["caf\ufffd"]),
        (b"[123456789012345678901234567890]", [123456789012345678901234567890]),
        (b'[1e999, -1e999, "Infinity \\" NaN"]', [float("inf"), float("-inf"), 'Infinity " NaN']),
    ],
)
def test_odd_json_is_read_and_can_be_written_back(data, value):
    assert parse(data) == value
    assert parse(dump(value)) == value


@pytest.mark.parametrize(
    "data", [b"", b"{", b"[NaN]", b"[1,]", b"\xff\xfe\x00", b"9" * 5000, "\ud800"], ids=ascii
)
def test_what_is_not_json_is_refused(data):
    with pytest.raises(InvalidInput, match="not valid JSON"):
        parse(data)


@seeded
@given(st.lists(st.sampled_from([*b'[ ] { } " : , \\ \\ud83d \\ude00 1 e999 - NaN \xff "a"'.split(), b"\0"])))
def test_whatever_parses_is_dumped_as_the_same_json(tokens):
    for data in (b"".join(tokens), b'"%s"' % b"".join(tokens)):
        with suppress(InvalidInput):
            value = parse(data)
            assert json.loads(dump(value), parse_constant=pytest.fail) == value


@pytest.mark.parametrize("limit", [1, 5, 200])
def test_depth_is_limited(limit):
    assert parse("[" * limit + "1" + "]" * limit, limit)
    for depth in (limit + 1, 100_000):
        with pytest.raises(TooLarge, match=r"limits\.json_depth"):
            payload_of('{"a":' * depth + "1" + "}" * depth, limit)


def test_values_from_outside_json_are_still_dumped():
    deep = json.loads("[" * 300 + "]" * 300)
    assert json.loads(dump(["name\udcff", float("nan"), deep])) == ["name?", None, deep]


@pytest.mark.parametrize(
    ("text", "payload"),
    [
        (b"1.10\n", "1.10"),
        (b"\xef\xbb\xbf true\r\n", "true"),
        (b'\xef\xbb\xbf\n {"a": 1}', {"a": 1}),
        ("[INFO] started", "[INFO] started"),
        (b"\xff", "\ufffd"),
        (b"", ""),
    ],
)
def test_only_objects_and_arrays_are_parsed_as_payloads(text, payload):
    assert payload_of(text) == payload


def test_a_small_value_is_not_clipped():
    assert clip({"a": [1, None, "b"]}) == {"a": [1, None, "b"]}


@pytest.mark.parametrize(
    "value",
    [
        "x" * 9999,
        list(range(9999)),
        {"k" * 9999: 1},
        {str(n): [[]] for n in range(9999)},
        parse("[" * 200 + "]" * 200),
    ],
    ids=["text", "list", "key", "object", "deep"],
)
def test_a_large_value_is_clipped_visibly(value):
    text = dump(clip(value, 200)).decode()
    assert len(text) < 300
    assert "…" in text
