"""DSH Web's own chat view, in Chromium."""

import re

import pytest

from tests.support.browser import CHROMIUM, chromium, sign_in
from tests.support.dsh import needs_dsh
from tests.support.model import call, say

pytestmark = [needs_dsh, pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")]


def send(page, text):
    page.get_by_role("textbox", name="/ commands").fill(text)
    page.keyboard.press("Enter")


def test_the_chat_has_the_tools_cron_due_prompts_and_the_widget(isolated, dsh, daemon):
    rule = {"name": "ping", "source": {"kind": "webhook"}, "actions": [{"kind": "log", "text": "pong"}]}
    dsh.replies = {"Log each ping.": call("reactor_define", **rule), "Sum it up": say("All is well.")}
    dsh.connect()
    daemon.start()
    address = dsh.start_web(3080)

    with chromium() as browser:
        context = browser.new_context(locale="en-US")
        context.set_default_timeout(60_000)
        # With only loopback, the browser calls itself offline, and DSH then does not connect.
        context.add_init_script("Object.defineProperty(navigator, 'onLine', {value: true})")
        page = sign_in(context.new_page(), daemon)
        page.goto(address)
        for button in ("Continue", "Choose workspace", "Open"):
            page.get_by_role("button", name=button, exact=True).click()

        send(page, "Log each ping.")
        page.get_by_text("Done.", exact=True).wait_for()
        assert daemon.wait(daemon.fire("ping"))["summary"] == "pong"

        send(page, "/cron add 0 0 1 1 * Sum it up")
        page.get_by_text(re.compile(r"^Added cron-1\. First at \d+-01-01T00:00")).wait_for()
        daemon.api("POST", "rules/cron-1/run")
        page.get_by_text("All is well.").wait_for()
        assert daemon.wait_runs("cron-1", 1)[0]["status"] == "succeeded"

        page.locator("reactor-widget .clock").click()
        with context.expect_page() as opened:
            page.frame_locator("reactor-widget iframe").get_by_role("link", name="Task centre").click()
        opened.value.get_by_role("navigation").first.wait_for()
        assert opened.value.url.startswith(daemon.url)
        assert not any(daemon.token(kind) in page.content() for kind in ("owner", "agent"))
