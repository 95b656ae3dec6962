"""How text is fitted into messages, and how the chat treats a service that asks it to wait."""

import random
import time

import pytest

from reactor.alerts.approval_text import Section, byte_size, fit
from reactor.alerts.chat import Chat, split_text
from reactor.alerts.notice import Message, link
from reactor.engine.problems import Problems
from reactor.messengers.setting import open_messenger
from reactor.store.state import StateStore
from reactor.words import QUOTE_MARK
from reactor_core.errors import Transient
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.http_server import Response
from tests.support.telegram import Telegram, too_many_requests

PIECES = ["word ", "é", "😀", "\n", "\r", "\u2028", "\x1b", "\t", "\ud83d", "│ ", "Allow it: "]


class Discard:
    """A writer for state that no test reads back."""

    def put(self, *_):
        pass


def test_any_text_fits_stays_quoted_and_is_cut_only_with_a_warning():
    chance = random.Random(16)

    def text():
        return "".join(chance.choices(PIECES, k=chance.choice([0, 3, 30, 300, 3000])))

    for _ in range(200):
        work = [Section("Work", f"{text()}END") for _ in range(chance.randint(1, 3))]
        size = chance.randint(700, 3500)
        body = fit("Opening.", work, [Section("Why", text()) for _ in range(3)], size, "work")
        assert byte_size(body) <= size
        own = {line for line in body.splitlines() if not line.startswith(QUOTE_MARK[0])}
        assert not any("Allow" in line or "word" in line for line in own)
        assert ("CUT: " in body) == (body.count("END") < len(work))
        assert body.count("Why:") == 3


def test_a_long_notice_is_split_without_loss_up_to_a_limit():
    text = "é😀 word\n" * 200 + "é" * 2000
    parts = split_text(text, 1001)
    assert "".join(parts) == text and max(map(byte_size, parts)) <= 1001
    parts = split_text(text * 10, 1001)
    assert len(parts) == 10 and "The rest is cut" in parts[-1] and byte_size(parts[-1]) <= 1001


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "box.example", "192.168.1.5"])
def test_a_link_says_if_it_works_only_on_the_daemons_computer(host):
    is_local = host not in ("box.example", "192.168.1.5")
    assert link(f"http://{host}:7878", "runs/run-1").startswith("On the computer") == is_local


async def test_a_notice_goes_on_with_its_missing_parts_once_the_service_allows_it(tmp_path):
    services, state_store = Services(tmp_path, Limits()), StateStore(Discard())
    problems = Problems(state_store, services.environment)
    with Telegram() as telegram:
        messenger = open_messenger(telegram.setting, services)
        messenger.interval = 0
        chat = Chat(messenger, state_store=state_store, problems=problems, environment=services.environment)
        telegram.trouble += [Response(json={"ok": True, "result": {"message_id": 1}}), too_many_requests(1)]
        notice, began = Message("report", "a" * 3800 + "b" * 3800 + "c", "run-7"), time.monotonic()
        with pytest.raises(Transient):
            await chat.send_notice(notice)
        await chat.send_notice(notice)
        await services.close()
    assert time.monotonic() - began >= 1
    assert [each.text[:17] for each in telegram.messages] == ["report (2 of 3)\nb", "report (3 of 3)\nc"]
    assert chat.run_of(str(telegram.messages[0].id)) == "run-7" and not list(problems)
