import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor.rules.dump import dump_document
from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.fields import spelling
from reactor_core.parsing.yaml_text import parse_yaml, read_yaml

MB = 1024 * 1024


@pytest.mark.parametrize(
    "text",
    ["no", "on", "Yes", "8:00", "18:00", "2027-01-02", "1_000", "1.2.3", ".inf", ".nan", "12e4567", "="],
)
def test_what_only_yaml_1_1_converts_stays_text(text):
    assert read_yaml(f"a: {text}", MB).values == [{"a": text}]


@pytest.mark.parametrize(
    ("text", "value"), [("1.10", 1.1), ("007", 7), ("0x1F", 31), ("0o17", 15), ("1e3", 1000), ("+5", 5)]
)
def test_a_number_keeps_its_spelling_in_a_rule_and_stays_text_in_data(text, value):
    [number] = read_yaml(text, MB).values
    assert (number, spelling(number)) == (value, text)
    assert parse_yaml(text, MB) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("# only a comment\n", None),
        (
            "a: [1, -2.5, true, FALSE, ~, null, '1', !!str 2]",
            {"a": [1, -2.5, True, False, None, None, "1", "2"]},
        ),
        ("1: a\ntrue: b\n~: c", {"1": "a", "true": "b", "~": "c"}),
        ("a: 1\n---\na: 2\n", [{"a": 1}, {"a": 2}]),
        (
            "- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}",
            [{"x": 1, "y": 1}, {"y": 2, "z": 2}, {"x": 3, "y": 1, "z": 2}],
        ),
        ("'<<': 1", {"<<": 1}),
        ("bucket: !Ref Logs\nquote: “so”", {"bucket": "!Ref Logs", "quote": "“so”"}),
        ("a: !!python/object/apply:os.getcwd []", {"a": []}),
    ],
)
def test_a_data_file_gives_plain_data(text, value):
    assert parse_yaml(text, MB) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_make_no_difference(encoding, newline):
    text = "a: 部署\nb: |\n  one\n  two\n".replace("\n", newline)
    assert parse_yaml(text.encode(encoding), MB) == {"a": "部署", "b": "one\ntwo\n"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", 'line 2: the key "a" appears twice'),
        ("a: 1\nb: é".encode("cp1252"), "line 2: the file is not UTF-8"),
        ("a: 1".encode("utf-32"), "line 1: the file is not UTF-8"),
        ("a: 1".encode("utf-16-be"), "line 1: the file is not UTF-8"),
        ("a: é\nb: \x07", "line 2: this line holds a control character"),
        ("a: 1\nb: \ud800", "line 2: this line holds a control character"),
        ("a: &a [*a]", 'line 1: no anchor "&a"'),
        ("a: {<<: 1}", 'line 1: "<<" merges a mapping'),
        ("a: *.log", 'line 1: a value that starts with "*" needs quotes'),
    ],
)
def test_a_faulty_data_file_is_refused_with_its_line(text, message):
    with pytest.raises(InvalidInput) as caught:
        parse_yaml(text, MB)
    assert str(caught.value).startswith(message)


@pytest.mark.parametrize("form", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_an_alias_bomb_is_refused_before_it_grows(form):
    text = "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {form.format(f'*a{n}')}\n" for n in range(60))
    with pytest.raises(TooLarge, match="aliases expand"):
        parse_yaml(text, 20 * MB)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "{a: " * 100_000,
        "- " * 100_000,
        "[" * 201 + "]" * 201,
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)),
    ],
    ids=["lists", "mappings", "dashes", "just past", "through aliases"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(InvalidInput, match="deeper than the limit of 200"):
        parse_yaml(text, MB)


def test_nesting_at_the_limit_is_read():
    text = "[" * 200 + "]" * 200
    assert str(parse_yaml(text, MB)) == text


awkward = st.sampled_from(
    ["", "<<", "~", "1.10", "true", "a: b", " x", "x\n", "\n x", "“q”", "\xa0", "- a", "\x85"]
)
texts = awkward | st.text()
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(data)
def test_dumped_data_loads_back_the_same(value):
    documents = read_yaml(dump_document(value), MB)
    assert documents.flaws == []
    assert repr(documents.values) == repr([value])


def test_dumping_keeps_spellings():
    text = "a: 1.10\nb: 007\nc: '1.10'\n"
    assert dump_document(read_yaml(text, MB).values[0]) == text
