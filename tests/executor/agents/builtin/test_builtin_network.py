import pytest
from pydantic import ValidationError

from executor.agents.builtin.page_text import page_text
from executor.spec.work import Work
from reactor_core.trace import StepKind
from tests.support.bench import shell
from tests.support.http_server import HttpServer, Response
from tests.support.model import call, say

only_bubblewrap = pytest.mark.parametrize("sandboxed", ["bubblewrap"], indirect=True)


@pytest.fixture
def site():
    with HttpServer(Response(body="the page"), host="127.0.0.2") as server:
        server.name = f"127.0.0.2:{server.port}"
        yield server


@pytest.fixture
def other():
    with HttpServer(Response(body="the other page"), host="127.0.0.2") as server:
        server.name = f"127.0.0.2:{server.port}"
        yield server


def refused(bench):
    return [step.data["host"] for step in bench.host.steps_of(StepKind.NETWORK)]


@only_bubblewrap
async def test_commands_and_the_tool_share_the_list_and_each_refused_host_is_traced_once(
    sandboxed, site, other
):
    site.script(
        lambda request: (
            Response(302, headers={"location": other.url})
            if request.path == "/away"
            else Response(body="the page")
        )
    )

    results = await sandboxed.results(
        call("fetch_page", url=site.url),
        call("fetch_page", url=f"{site.url}/away"),
        call("run_command", command=f"curl -sS {site.url}"),
        call("run_command", command=f"curl -sS {other.url}"),
        agent={"network": [site.name]},
    )

    assert ["the page" in text for text in results] == [True, False, True, False]
    assert all(f"refused a connection to {other.name}" in text for text in results[1::2])
    assert (refused(sandboxed), other.requests) == ([other.name], [])
    assert site.name in sandboxed.model.requests[0].system


@only_bubblewrap
async def test_a_commands_own_list_takes_the_place_of_the_agents(sandboxed, site, other):
    both = f"curl -fsS {other.url} && ! curl -fsS {site.url}"

    outcome = await sandboxed.run_goal(
        say("done"), setup=[shell(both, network=[other.name])], agent={"network": [site.name]}
    )

    assert outcome.ending == "succeeded", outcome.message
    assert (refused(sandboxed), site.requests) == ([site.name], [])


@pytest.mark.parametrize("sandboxed", ["landlock"], indirect=True)
@pytest.mark.parametrize(
    "keys",
    [
        {"agent": {"network": ["a.test"]}},
        {"verify": [{"kind": "command", "run": "true", "network": ["a.test"]}]},
    ],
)
async def test_without_bubblewrap_a_list_blocks_the_run(sandboxed, keys):
    outcome = await sandboxed.run_goal(say("done"), **keys)

    assert (outcome.ending, sandboxed.model.requests) == ("preflight", [])
    assert "bubblewrap" in outcome.message


async def test_a_command_that_runs_as_the_owner_cannot_have_a_list(bench):
    outcome = await bench.run(actions=[shell("touch ran", network=["a.test"])])

    assert "needs a sandbox" in outcome.message
    assert not (bench.workspace / "ran").exists()


async def test_the_tool_is_offered_only_with_a_network(bench):
    for network in (False, True):
        await bench.run_goal(say("done"), agent={"network": network})

    assert ["fetch_page" in request.tools for request in bench.model.requests] == [False, True]


async def test_pages_are_decoded_and_come_in_parts_and_the_rest_is_explained(bench, site, other):
    lines = [f"line {number}" for number in range(3000)]
    replies = {
        "/old": Response(
            body="<meta charset=gbk><p>中文".encode("gbk"), headers={"content-type": "text/html"}
        ),
        "/long": Response(body="\n".join(lines)),
        "/image": Response(body=b"\x89PNG", headers={"content-type": "image/png"}),
        "/gone": Response(404, "no such page"),
    }
    site.script(lambda request: replies[request.path])
    bench.services.processes.own_ports.add(other.port)

    old, first, image, gone, second, third, own, local = await bench.results(
        *(call("fetch_page", url=site.url + path) for path in replies),
        *(call("fetch_page", url=f"{site.url}/long", part=part) for part in (2, 3)),
        call("fetch_page", url=other.url),
        call("fetch_page", url=f"file://{bench.root}/home/.env"),
        agent={"network": True},
    )

    assert old == "中文"
    assert first.splitlines()[:-1] + second.splitlines()[:-1] == lines
    assert first.endswith("[part 1 of 2; for more, call again with part=2]")
    assert "last part is 2" in third
    assert "not text (image/png)" in image
    assert gone == "HTTP 404\nno such page"
    assert "Reactor's own API" in own and other.requests == []
    assert "not valid" in local


def test_a_page_keeps_its_structure_links_and_code():
    html = """<title>Guide</title><style>p {}</style><script>track()</script>
    <h2>Install</h2><p>Read   <a href="../faq">the <b>FAQ</b></a>
    or <a href="#top">go up</a>.</p><ul><li><p>One</p><li>Two</ul>
    <table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if x:\n    <i>y</i> &lt; 1<br>z</pre>"""

    assert page_text(html, "https://a.test/docs/guide").splitlines() == [
        "Guide",
        "## Install",
        "Read the FAQ <https://a.test/faq> or go up.",
        "- One",
        "- Two",
        "a | b",
        "1 | 2",
        *("```", "if x:", "    y < 1", "z", "```"),
    ]


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"network": ["a.test"], "sandbox": "off"}, "needs the sandbox"),
        ({"network": ["{{ payload.host }}"]}, "no template"),
        ({"network": ["a.test"], "backend": "acp", "command": ["a"]}, "cannot honour agent.network"),
        ({"tools": ["fetch_page"]}, "needs agent.network"),
    ],
)
def test_a_list_that_would_not_hold_is_refused_when_the_rule_loads(agent, words):
    with pytest.raises(ValidationError, match=words):
        Work.model_validate({"goal": "Work.", "agent": agent})
