from typing import Annotated, Literal

import pytest
from pydantic import TypeAdapter, ValidationError

from reactor_core.clock import format_duration, rfc3339
from reactor_core.config import Config, Registry, by_kind
from reactor_core.errors import InvalidInput
from reactor_core.fields import PositiveDuration, SpeltFloat, Text, parse_duration
from reactor_core.limits import Limits
from reactor_core.services import Services


@pytest.mark.parametrize(
    ("t", "text"),
    [(0, "1970-01-01T00:00:00Z"), (1.05, "1970-01-01T00:00:01.050Z"), (59.9996, "1970-01-01T00:01:00Z")],
)
def test_a_time_shows_milliseconds_only_when_it_has_some(t, text):
    assert rfc3339(t) == text


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("500ms", 0.5),
        ("1h30m", 5400),
        (" 1H 30 m ", 5400),
        ("2d", 172800),
        ("1.5m", 90),
        ("30", 30),
        (0.5, 0.5),
    ],
)
def test_durations_are_read_as_people_write_them(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize(
    "written", ["", "soon", "1h30", "-1s", "5x", "9999d", -1, True, None, float("nan"), 10**400]
)
def test_what_is_no_duration_is_refused(written):
    with pytest.raises(InvalidInput):
        parse_duration(written)


def test_a_positive_duration_refuses_zero():
    with pytest.raises(ValidationError, match="more than 0"):
        TypeAdapter(PositiveDuration).validate_python("0s")


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "250ms"), (1.54, "1.5s"), (5400, "1h30m"), (90061, "1d1h")]
)
def test_a_duration_shows_its_two_largest_units(seconds, text):
    assert format_duration(seconds) == text


def test_an_unquoted_scalar_keeps_its_spelling_as_text():
    version = SpeltFloat(1.1)
    version.spelling = "1.10"
    assert TypeAdapter(list[Text]).validate_python([version, True, 7]) == ["1.10", "true", "7"]


class Circle(Config):
    kind: Literal["circle"]
    radius: int = 1


@pytest.fixture
def shapes():
    registry = Registry("shape", "reactor.test-shapes", {"broken": "reactor_core.clock:Missing"})
    registry.register("circle", Circle)
    return registry


def test_a_kind_chooses_its_model(shapes):
    adapter = TypeAdapter(Annotated[Config, by_kind(shapes)])
    circle = adapter.validate_python({"kind": "circle", "radius": 2})
    assert adapter.dump_python(circle) == {"kind": "circle", "radius": 2}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"kind": "cirle"}, 'did you mean "circle"'),
        ({"kind": "broken"}, "failed to load"),
        ({"kind": "circle", "radios": 1}, "radios"),
        ("circle", 'with a "kind"'),
    ],
)
def test_a_bad_kind_or_key_is_named(shapes, value, words):
    with pytest.raises(ValidationError, match=words):
        TypeAdapter(Annotated[Config, by_kind(shapes)]).validate_python(value)


@pytest.mark.parametrize("name", ["circle", "broken"])
def test_a_kind_cannot_be_replaced(shapes, name):
    with pytest.raises(InvalidInput, match="exists already"):
        shapes.register(name, Config)


async def test_a_rules_sandbox_hides_the_home_and_guards_served_files(tmp_path):
    home, workspace = tmp_path / "home", tmp_path / "work"
    for folder in (home, workspace):
        folder.mkdir()
    (workspace / "rule.yaml").touch()
    services = Services(home, Limits())
    services.rule_paths.add(workspace / "rule.yaml")
    sandbox = services.sandbox("deploy", workspace)
    await services.close()
    assert sandbox.allows(workspace / "report.md", write=True)
    assert sandbox.allows(services.private_folder("deploy", "homes") / ".cache", write=True)
    assert not sandbox.allows(workspace / "rule.yaml", write=True)
    assert not sandbox.allows(home / ".env", write=False)
