"""The examples that do a whole job, read from rules-examples and run against loopback servers."""

import io
import json
import os
import shutil
import threading
import zlib
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image

from benchmarks.programs.shifted_clock import ShiftedClock
from tests.support.daemon import ROOT, eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, each_conversation, hang, say
from tests.support.telegram import Telegram

DAY = 86400
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def clock(tmp_path):
    """It starts at noon, so that no test meets a new day or a schedule by chance."""
    clock, now = ShiftedClock(tmp_path / "clock"), datetime.now(UTC)
    clock.shift((now.replace(hour=12) + timedelta(days=1) - now).total_seconds())
    return clock


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def notices():
    with HttpServer() as server:
        server.to = server.url.replace("http://", "json://")
        server.texts = lambda path: [each.json["message"] for each in server.requests if each.path == path]
        yield server


@pytest.fixture
def phone(daemon):
    with Telegram() as telegram:
        daemon.home.mkdir(mode=0o700)
        (daemon.home / "config.yaml").write_text(json.dumps({"chat": telegram.setting}))
        yield telegram


def serve(daemon, clock, name, places, **env):
    """Enables the example, and puts in the addresses and folders, as its comment tells the user to."""
    text = (ROOT / f"rules-examples/{name}.yaml").read_text()
    for written, own in {"enabled: false\n": "", **places}.items():
        assert written in text
        text = text.replace(written, str(own))
    daemon.start(text, env={"TZ": "UTC", **env}, prefix=clock.prefix)


def health(daemon):
    return daemon.api("GET", "status")["needs"]["first"]


def result(text, **output):
    return say(f"{text}\n```json\n{json.dumps(output)}\n```")


class GitHub(HttpServer):
    """Serves `lists` by their paths as GitHub's API does: newest first, in pages, and with an ETag."""

    def __init__(self, lists):
        self.lists, self.statuses = lists, []
        super().__init__(self._serve)

    def _serve(self, request):
        url = urlsplit(request.path)
        query = {"page": 1, "per_page": 30} | {
            name: int(each[0]) for name, each in parse_qs(url.query).items()
        }
        page, size, items = query["page"], query["per_page"], self.lists[url.path][::-1][:300]
        shown = items[(page - 1) * size : page * size]
        headers = {"ETag": f'"{zlib.crc32(json.dumps(shown).encode())}"', "X-Poll-Interval": "60"}
        if len(items) > page * size:
            headers["Link"] = f'<{self.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
        self.statuses.append(304 if request.headers.get("if-none-match") == headers["ETag"] else 200)
        return Response(self.statuses[-1], json=shown, headers=headers)


def read_again(daemon, clock, rule, seconds):
    """Lets time pass, and waits for the reading that follows."""

    def last_event():
        return daemon.api("GET", f"rules/{rule}/explain")["last_event"]

    before = eventually(last_event, "the first reading")
    clock.sleep(seconds)
    eventually(lambda: last_event()["id"] != before["id"], "the next reading")


@needs_bubblewrap
@pytest.mark.slow
def test_a_morning_digest_of_three_paged_feeds_pages_only_on_high_severity(daemon, clock, model, notices):
    feeds = {f"/repos/acme/{name}/issues": [] for name in ("widget", "gadget", "website")}

    def add_issues(count, title):
        for path, issues in feeds.items():
            issues += [{"id": zlib.crc32(f"{path}{title}{n}".encode()), "title": title} for n in range(count)]

    def agent(request):
        if request.turn == 0:
            return call("run_command", command=COUNT_NEW)
        new = request.tool_results[0]
        return result(new, severity="high" if "Data is lost" in new else "low")

    add_issues(5, "Old")
    model.script = agent
    with GitHub(feeds) as github:
        env = {"NOTIFY_URL": f"{notices.to}/digest", "PAGER_URL": f"{notices.to}/pager"}
        serve(daemon, clock, "morning-digest", {"https://api.github.com": github.url}, **model.env, **env)
        github.wait_for(3)
        for day, (count, title) in enumerate([(70, "A typo"), (1, "Data is lost")], 1):
            add_issues(count, title)
            read_again(daemon, clock, "morning-digest", DAY)
            assert daemon.wait_runs("morning-digest", day)[-1]["status"] == "succeeded"
    calm, severe = notices.texts("/digest")
    assert "210 A typo" in calm and "3 Data is lost" in severe and "typo" not in severe
    assert notices.texts("/pager") == [severe]
    assert health(daemon) == []


COUNT_NEW = """python3 -c '
import collections, json, os
added = json.load(open(os.environ["REACTOR_EVENT"]))["noted"]["added"]
for title, count in collections.Counter(each["title"] for each in added).items(): print(count, title)'"""


@needs_bubblewrap
@pytest.mark.slow
def test_a_site_is_diagnosed_restarted_from_a_phone_and_reported_back(daemon, clock, model, notices, phone):
    logs, programs, restarts = (daemon.folder / name for name in ("logs", "bin", "restarts"))
    logs.mkdir(), programs.mkdir()
    (logs / "shop.log").write_text("worker 3 ran out of memory\n")
    # In the sandbox, this could not write its file.
    (programs / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {restarts}\n')
    (programs / "systemctl").chmod(0o755)
    model.script = lambda request: (
        say(f"A restart will help: {request.tool_results[0]}")
        if request.turn
        else call("read_file", path=str(logs / "shop.log"))
    )
    with HttpServer(lambda _: Response(200 if restarts.exists() else 502)) as site:
        places = {"https://shop.example.com": site.url, "/var/log/shop": logs}
        env = {"NOTIFY_URL": f"{notices.to}/me", "PATH": f"{programs}{os.pathsep}{daemon.env['PATH']}"}
        serve(daemon, clock, "restart-site", places, **model.env, **env)
        read_again(daemon, clock, "restart-site", 60)
        assert daemon.runs() == []
        read_again(daemon, clock, "restart-site", 61)
        question = phone.message("waits for approval")
        assert "│ systemctl --user restart shop\n" in question.text and "│ sandbox: off" in question.text
        assert "│ A restart will help: worker 3 ran out of memory" in question.text
        assert "│ the server answered 502" in question.text and not restarts.exists()
        assert "awaits approval" in daemon.api("GET", "rules/restart-site/explain")["answer"]
        (waiting,) = daemon.runs("restart-site")
        assert "sandbox: off: the command can do all" in daemon.cli("trace", waiting["id"]).stdout

        phone.press(question.buttons["Approve"])
        assert daemon.wait_runs("restart-site", 1)[0]["status"] == "succeeded"
        assert (restarts.read_text(), notices.requests) == ("--user restart shop\n", [])
        read_again(daemon, clock, "restart-site", 30)
        daemon.wait_runs("restart-site", 2, "succeeded")
    assert notices.texts("/me") == ["The shop is back"]
    assert len(model.requests) == 2 and health(daemon) == []


def scan(number):
    """A file's name and content. No two have the same content."""
    kind, data = ("pdf", "png", "jpeg")[number % 3], io.BytesIO()
    Image.new("L", (number + 1, 8)).save(data, kind)
    return f"scan {number}.{kind}", data.getvalue()


@needs_bubblewrap
@pytest.mark.parametrize("count", [52, 200])
@pytest.mark.slow
def test_each_file_in_an_inbox_is_filed_once_despite_a_crash(daemon, clock, model, count):
    """There are more files than the default budget of 50 runs a day would allow."""
    papers, scans = daemon.folder / "papers", dict(map(scan, range(count)))
    (papers / "inbox").mkdir(parents=True)
    halfway = threading.Event()

    def agent(request):
        path = json.JSONDecoder().raw_decode(request.prompts[0].removeprefix("Look at "))[0]
        if len(model.requests) == count // 2:
            halfway.set()
            return hang()
        if request.turn == 0 and path.endswith(("scan 0.pdf", "scan 1.png")):
            return call("read_file", path=path)
        if path.endswith("scan 2.jpeg"):
            return call("nothing_to_report")
        return result("Seen.", folder="invoices" if path.endswith(".pdf") else "photos")

    model.script = agent
    serve(daemon, clock, "file-inbox", {"~/papers": papers}, **model.env)
    for name, data in scans.items():
        (papers / "inbox" / name).write_bytes(data)
    assert halfway.wait(200)
    daemon.kill()
    daemon.start(prefix=clock.prefix)
    eventually(lambda: not any((papers / "inbox").iterdir()), "an empty inbox", timeout=200)
    assert [run["status"] for run in daemon.wait_runs("file-inbox", count)] == ["succeeded"] * count
    filed = [(path.parent.name, path.name.split("-", 2)[2], path.read_bytes()) for path in papers.glob("*/*")]
    folders = {name: "invoices" if name.endswith(".pdf") else "photos" for name in scans}
    folders["scan 2.jpeg"] = "other"
    assert sorted(filed) == sorted((folders[name], name, data) for name, data in scans.items())
    assert health(daemon) == []


UV = """#!/bin/sh
case $1 in
lock) curl -sf {index}/tiny > uv.lock;;
run) grep -q 2.0 uv.lock && grep -q new_name widget.py;;
esac
"""


@needs_bubblewrap
def test_a_nightly_upgrade_waits_in_the_morning_with_its_diff_and_report(daemon, clock, model, phone):
    project, programs = daemon.folder / "widget", daemon.folder / "bin"
    project.mkdir(), programs.mkdir()
    (project / "uv.lock").write_text("tiny 1.0\n")
    (project / "widget.py").write_text("from tiny import old_name\n")
    report = "tiny went from 1.0 to 2.0, which has renamed a function."
    model.script = each_conversation(
        call("run_command", command="uv lock --upgrade"),
        say("Upgraded."),  # The tests then fail, and it is told so.
        call("edit_file", path="widget.py", old_text="old_name", new_text="new_name"),
        say(report),
    )
    with HttpServer(Response(body="tiny 2.0\n")) as index:
        (programs / "uv").write_text(UV.format(index=index.url))
        (programs / "uv").chmod(0o755)
        places = {
            "~/projects/widget": project,
            "pypi.org, files.pythonhosted.org": f'"127.0.0.1:{index.port}"',
        }
        path = f"{programs}{os.pathsep}{daemon.env['PATH']}"
        serve(daemon, clock, "nightly-upgrade", places, **model.env, PATH=path)
        clock.sleep(15 * 3600)
        question = phone.message("waits for your review")
        clock.sleep(6 * 3600)
        (run,) = daemon.runs("nightly-upgrade", "awaiting-approval")
        for shown in (question.text, daemon.cli("trace", run["id"]).stdout):
            assert report in shown and "+tiny 2.0" in shown and "+from tiny import new_name" in shown
        assert (project / "uv.lock").read_text() == "tiny 1.0\n"
        phone.press(question.buttons["Approve"])
        assert daemon.wait(run["id"])["status"] == "succeeded"
    assert (project / "uv.lock").read_text() == "tiny 2.0\n"
    assert (project / "widget.py").read_text() == "from tiny import new_name\n"


def test_github_events_arrive_in_order_without_an_open_port(daemon, clock):
    def numbered(numbers):
        return [{"id": str(n), "type": "PushEvent", "actor": {"login": f"user{n}"}} for n in numbers]

    events = numbered(range(300))
    with GitHub({"/repos/acme/widget/events": events}) as github:
        token = "ghp_0123456789abcdefghij"
        serve(daemon, clock, "github-events", {"https://api.github.com": github.url}, GITHUB_TOKEN=token)
        read_again(daemon, clock, "github-events", 120)
        assert (github.statuses, daemon.runs()) == ([200, 200, 200, 304, 304, 200], [])
        events += numbered(range(300, 450))
        read_again(daemon, clock, "github-events", 8 * 3600)
        runs = daemon.wait_runs("github-events", 150)
        assert {each.headers["authorization"] for each in github.requests} == {f"Bearer {token}"}
    assert [run["summary"] for run in runs] == [f"PushEvent by user{n}" for n in range(300, 450)]
    assert health(daemon) == []
