import json
import random

import pytest

from reactor_core.environment import Environment
from reactor_core.event import Reading


def delivered(environment, body, **meta):
    encoded = body.encode()
    reading = environment.reading_redactor.redact(Reading(json.loads(body), meta, encoded=encoded))
    assert reading.encoded is None or json.loads(reading.encoded) == reading.payload
    return reading


@pytest.mark.parametrize(
    ("name", "value", "is_removed"),
    [
        ("DEPLOY_TOKEN", "correct-horse", True),
        ("PW", "hunter22", True),
        ("CHAT_URL", "https://chat.example/hook/T0/x8Kd02mZq7Lp41Vb9s", True),
        ("MONITOR", "https://ping.example/0b0e7a52-3c1d-4f6e-9a77-5d2c8e1f4b60", True),
        ("DATABASE", "postgres://app:pw@db/app", True),
        ("STAGE", "production", False),
        ("REPO", "acme/widget", False),
        ("SITE", "https://status.example.com/eu-west-1", False),
        ("PROJECT_ID", "0b0e7a52-3c1d-4f6e-9a77-5d2c8e1f4b60", False),
        ("DB_PASSWORD", "postgres", False),
        ("LOCAL_API_KEY", "ollama", False),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_a_delivery_loses_credentials_and_keeps_plain_values(
    tmp_path, monkeypatch, name, value, is_removed, in_file
):
    if in_file:
        (tmp_path / ".env").write_text(f"{name}={value}\n")
    else:
        monkeypatch.setenv(name, value)
    environment = Environment(tmp_path)
    if not (in_file and is_removed):  # A credential in the file counts before any rule has read it.
        environment.get(name)
    reading = delivered(environment, json.dumps({"text": f"a {value} b"}), query={"q": value})
    shown = "[redacted]" if is_removed else value
    assert (reading.payload, reading.meta) == ({"text": f"a {shown} b"}, {"query": {"q": shown}})


def test_a_credential_is_found_however_the_senders_json_spells_it(tmp_path):
    chance, environment = random.Random(1), Environment(tmp_path)
    for _ in range(100):
        secret = "1" + "".join(chance.choices('ab1+/&"\\.*(é名', k=chance.randint(6, 30)))
        environment.protect(secret)
        plain = [json.dumps(letter, ensure_ascii=False)[1:-1] for letter in secret]
        escaped = [f"\\u{ord(letter):04X}" for letter in secret]
        for spelled in ("".join(plain), "".join(map(chance.choice, zip(plain, escaped, strict=True)))):
            assert delivered(environment, f'{{"{spelled}": ["{spelled}"]}}').payload == {
                "[redacted]": ["[redacted]"]
            }


def test_a_credential_is_found_as_a_number_and_a_clean_reading_is_not_copied(tmp_path):
    environment = Environment(tmp_path)
    environment.protect("48151623")
    assert delivered(environment, "[48151623, 1]").payload == ["[redacted]", 1]
    clean = Reading([1], encoded=b"[1]")
    assert environment.reading_redactor.redact(clean) is clean
