import socket

import pytest

from tests.support.browser import CHROMIUM, chromium, sign_in
from tests.support.dsh import needs_dsh

pytestmark = [needs_dsh, pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")]


def test_the_page_of_dsh_web_shows_the_widget_which_leads_to_the_task_centre(dsh, daemon):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    dsh.connect("--origin", f"http://127.0.0.1:{port}")
    daemon.start()
    address = dsh.start_web(port)

    with chromium() as browser:
        context = browser.new_context()
        context.set_default_timeout(60_000)
        page = sign_in(context.new_page(), daemon)
        page.goto(address)
        page.locator("reactor-widget .clock").click()
        with context.expect_page() as opened:
            page.frame_locator("reactor-widget iframe").get_by_role("link", name="Task centre").click()

        opened.value.get_by_role("navigation").first.wait_for()
        assert opened.value.url.startswith(daemon.url)
        assert not any(daemon.token(kind) in page.content() for kind in ("owner", "agent"))
