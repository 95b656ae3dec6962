"""A list of hosts in the real daemon, whose event loop is another than that of the tests."""

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, say


def test_an_agent_reaches_a_listed_host_but_never_the_daemons_own_api(daemon):
    with ScriptedModel() as model, HttpServer(Response(body="the page"), host="127.0.0.2") as site:
        daemon.start([], env=model.env)
        own = daemon.url.removeprefix("http://")
        model.script = [
            call(
                "run_command",
                command=f"curl -sS {site.url}; curl -sS --proxytunnel {site.url}; curl -sS {own}",
            )
            + call("fetch_page", url=daemon.url),
            say("Done."),
        ]
        agent = {"network": [f"127.0.0.2:{site.port}", own]}
        daemon.write([{"name": "look", "source": {"kind": "webhook"}, "goal": "Look.", "agent": agent}])
        eventually(lambda: daemon.request("GET", "/api/rules/look").status == 200)

        run = daemon.wait(daemon.fire("look"))

    if run["reason"] == "preflight":
        pytest.skip(run["message"])
    output, page = model.requests[1].tool_results
    assert output.startswith("the pagethe pagecurl: (")
    assert "Reactor's own API" in page
    assert "that is Reactor's own API" in daemon.cli("trace", run["id"]).stdout
