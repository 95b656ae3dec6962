import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer


class NoticeInbox(HttpServer):
    """Takes what Apprise's json:// service posts."""

    @property
    def address(self):
        return f"json://127.0.0.1:{self.port}/private-channel"

    @property
    def titles(self):
        return [request.json["title"].removeprefix("Reactor: ") for request in self.requests]

    def text(self, title):
        """Waits for the message with this title."""
        eventually(lambda: title in self.titles, lambda: f"{title!r} among {self.titles}")
        return self.requests[self.titles.index(title)].json["message"]


@pytest.fixture
def inbox(daemon):
    with NoticeInbox() as server:
        daemon.env["REACTOR_NOTIFY"] = server.address
        yield server
