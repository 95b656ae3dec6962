import random

import pytest

from executor.agents.builtin.hidden_text import restored, shown
from reactor_core.credentials import is_plain_value
from reactor_core.errors import Repairable
from reactor_core.redaction import Redactor
from tests.support.bench import resumed
from tests.support.model import call, fail, say

FIRST, SECOND = "tok-4f9a1c77e2", "hunter2-hunter3"
CONFIG = f"# shows as [redacted]\n[a]\ntoken = {FIRST}\nport = 1\n[b]\ntoken = {SECOND}\nmode = production\n"


@pytest.fixture
def config(bench):
    """A file that holds two secrets and a plain value, all of which another rule has read from `env`."""
    values = {"A_TOKEN": FIRST, "OTHER": SECOND, "STAGE": "production"}
    bench.set_env(**values)
    for name in values:
        bench.services.environment.get(name)
    (bench.workspace / "app.ini").write_text(CONFIG)
    return bench.workspace / "app.ini"


def recorded(bench, outcome):
    histories = [each.history for each in bench.host.conversations.values()]
    return repr([bench.host.steps, bench.host.running, bench.host.transcript, histories, outcome])


async def test_a_file_that_is_read_and_written_back_is_right(bench, config):
    def script(request):
        if request.turn == 1:
            content = request.tool_results[0].replace("port = 1", "port = 2")
            return call("write_file", path="app.ini", content=content)
        return say("Kept production.") if request.turn else call("read_file", path="app.ini")

    bench.model.script = script
    outcome = await bench.run_goal(
        actions=[{"kind": "prompt", "text": "Stay in production.", "session": "s"}]
    )
    assert config.read_text() == CONFIG.replace("port = 1", "port = 2")
    last = bench.model.requests[-1]
    assert "Stay in production." in last.prompts[0]
    assert "mode = production" in last.tool_results[0]
    assert not [value for value in (FIRST, SECOND) if value in last.text]
    assert not [value for value in (FIRST, SECOND, "production") if value in recorded(bench, outcome)]


async def test_a_plain_value_comes_back_in_a_conversation_that_goes_on(bench, config):
    request = bench.goal(call("read_file", path="app.ini"), fail(503), say("done"))
    request = resumed(request, (await bench.execute(request)).checkpoint)
    await bench.execute(request)
    _, refused, again = bench.model.requests
    assert again.tool_results == refused.tool_results


async def test_a_prompt_for_another_program_is_stored_without_the_plain_value(bench, config):
    bench.host.outside_sessions.add("s")
    await bench.run_goal(actions=[{"kind": "prompt", "text": "Stay in production.", "session": "s"}])
    assert "Stay in [redacted]." in repr(bench.host.handed_over)


async def test_an_approved_call_writes_the_plain_value(bench, config):
    write = call("write_file", path="stage", content="production")
    request = bench.goal(write, say("done"), agent={"approve": ["write_file"]})
    waiting = await bench.execute(request)
    assert waiting.asks[0]["arguments"]["content"] == "[env.STAGE]"
    await bench.restart()  # No rule has read the variable since.
    await bench.execute(resumed(request, waiting.checkpoint, approved=True))
    assert bench.lines("stage") == ["production"]


async def test_a_line_with_a_secret_can_be_edited(bench, config):
    old, new = "[a]\ntoken = [redacted]\nport = 1", '[a]\ntoken = "[redacted]"  # quoted\nport = 3'
    await bench.results(call("edit_file", path="app.ini", old_text=old, new_text=new))
    assert config.read_text() == CONFIG.replace(f"{FIRST}\nport = 1", f'"{FIRST}"  # quoted\nport = 3')


async def test_no_tool_adds_the_marker_or_moves_a_secret(bench, config):
    results = await bench.results(
        call("write_file", path="new.ini", content="token = [redacted]\n"),
        call("write_file", path="app.ini", content="[b]\ntoken = [redacted]\n[a]\ntoken = [redacted]\n"),
        call("edit_file", path="app.ini", old_text="port = 1", new_text="port = [redacted]"),
        call("run_command", command="echo 'token = [redacted]' >> app.ini"),
    )
    assert all("stands for a secret" in result for result in results), results
    assert config.read_text() == CONFIG
    assert not (bench.workspace / "new.ini").exists()


def test_a_rewritten_file_has_each_secret_in_its_own_line_or_is_refused():
    chance, redactor, taken = random.Random(6), Redactor(), 0
    secrets = [f"secret-{number}" for number in range(4)]
    values = [*secrets, "[redacted]", "x"]
    redactor.hide_only(secrets)
    for _ in range(300):
        lines = [
            f"host{number} {chance.choice(['key', 'pw', 'url'])}={chance.choice(values)}\n"
            for number in range(chance.randint(1, 6))
        ]
        old = "".join(lines).encode() + b"\xff"
        assert restored(shown(old, redactor), old, redactor) == old
        wanted = "".join(chance.sample(lines, chance.randint(1, len(lines)))).encode()
        try:
            assert restored(shown(wanted, redactor), old, redactor) == wanted
            taken += 1
        except Repairable:
            pass
    assert taken > 150


@pytest.mark.parametrize(
    ("name", "value", "is_plain"),
    [
        ("STAGE", "production", True),
        ("REPO", "acme/widget", True),
        ("REGION", "eu-west-1", True),
        ("PROJECT", "/home/ada/my-app", True),
        ("DB_PASSWORD", "postgres", False),
        ("SECRET_VALUE", "swordfish", False),
        ("NTFY_TOPIC", "my-alerts", False),
        ("WIFI", "correct-horse-battery", False),
        ("DB", "hunter22", False),
        ("DEPLOY_TO", "staging", True),
        ("SMTP_LOGIN", "postmaster", False),
        ("MAIL_FROM", "ada.byron", False),
        ("WIFI", "Sunshine", False),
        ("ROUTER", "open-sesame", False),
        ("LOGIN_ENV", "production", False),
        ("SITE", "https://ntfy.example/alerts", False),
    ],
)
def test_a_model_sees_only_values_that_are_clearly_plain(name, value, is_plain):
    assert is_plain_value(name, value) is is_plain
