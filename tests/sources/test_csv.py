import csv
import io
import random

import pytest
from pydantic import ValidationError

import reactor
from reactor_core.errors import InvalidInput
from reactor_core.parsing.csv_text import parse_csv
from tests.support.feed import source
from tests.support.http_server import HttpServer, Response

ROWS = [{"id": "007", "name": "Zoë; A", "price": "1,50"}, {"id": "8", "name": "", "price": "2"}]
EXCEL = '\ufeffid;name;price\r\n007;"Zoë; A";1,50\r\n;;\r\n8;;2\r\n'.encode()


def rows(text, separator=None):
    return parse_csv(text, separator, 10_000)


def test_a_table_gives_the_same_rows_however_it_was_saved():
    chance = random.Random(1)
    values = ["", "a b", "1,5", "x;y", 'say "hi"', "two\nlines", "a|b", "a\tb", "007"]
    for _ in range(300):
        names = [f"c{each}" for each in range(chance.randint(2, 4))]
        table = [[str(row), *chance.choices(values, k=len(names) - 1)] for row in range(chance.randint(0, 4))]
        writer = csv.writer(
            text := io.StringIO(),
            delimiter=chance.choice(",;\t|"),
            quoting=chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
            lineterminator="\n",
        )
        padding = [""] * chance.randint(0, 2)
        for row in (names, *table):
            writer.writerows([*chance.choice([[], [[]], [[""] * len(names)]]), row + padding])
        saved = text.getvalue().replace("\n", chance.choice(["\n", "\r\n", "\r"]))
        assert rows(saved) == [dict(zip(names, row, strict=True)) for row in table], saved


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("host\na\nb", [{"host": "a"}, {"host": "b"}]),
        ("sep=;\na,b;c\n1,2;3", [{"a,b": "1,2", "c": "3"}]),
        ("name;price, net\nx;2", [{"name": "x", "price, net": "2"}]),
        ('a, b\n1 , "2,3"', [{"a": "1", "b": "2,3"}]),
    ],
)
def test_less_usual_tables(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b;c\n1,2;3", "by commas or by semicolons"),
        ("Report\na,b\n1,2", "line 2 of the CSV has 2 cells, and the header on line 1 has 1"),
        ("Report;;\na;b;c\n1;2;3", "a title"),
        ("Report\na;b\n1;2", "semicolons on line 3, but none in its header"),
        ("a,b\n1,2\n3", "line 3 of the CSV has 1 cells"),
        ("a,a\n1,2", 'names "a" twice'),
        (",a\n1,2", "column 1 of the CSV has values, but no name"),
        ('a,b\n1,"2\n3,4', "close each quote"),
        ("x" * 5000 + "\n1" * 9, "limits.body_size"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_unclear_is_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        rows(text)


def test_a_rule_can_be_tried_with_a_table_as_text():
    table = {"kind": "file-watch", "path": "a.csv", "format": "csv"}
    rule = {"name": "a", "source": table, "actions": [{"kind": "log", "text": "{{ payload[0].id }}"}]}
    assert reactor.try_rule(rule, "id;n\n007;1").work[0]["text"] == "007"


async def test_polls_commands_and_files_give_the_same_rows_and_the_same_failure(feed):
    path = feed.base / "table.txt"
    with HttpServer() as server:
        kinds = {
            "http-poll": {"url": server.url},
            "command": {"run": f"cat {path}"},
            "file-watch": {"path": str(path)},
        }
        for data, payload in ((EXCEL, ROWS), (b"a,b;c\n1,2;3", None)):
            path.write_bytes(data)
            server.script(Response(body=data))
            for kind, keys in kinds.items():
                reading = await source(kind, format="csv", **keys).probe(feed)
                assert (reading.payload, reading.meta["ok"]) == (payload, payload is not None)
        for kind, keys in kinds.items():
            reading = await source(kind, format="csv", separator=";", **keys).probe(feed)
            assert reading.payload == [{"a,b": "1,2", "c": "3"}]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("command", {"run": "x", "format": "csv", "stream": True}),
        ("file-watch", {"path": "x", "format": "csv", "tail": True}),
        ("http-poll", {"url": "https://a.test", "format": "csv", "select": "p"}),
        ("command", {"run": "x", "separator": ";"}),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(kind, keys):
    with pytest.raises(ValidationError, match="format: csv"):
        source(kind, **keys)
