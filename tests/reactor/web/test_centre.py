import json
import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, call, say

RISKY = """
    name: deploy
    source: {kind: webhook}
    risk: high
    actions: [{kind: shell, run: "echo {{ payload.tag }} >> deployed"}]
"""


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def as_agent(daemon, method, path, body):
    headers = {"Reactor-Session": "chat", "Reactor-Folder": quote(str(daemon.work))}
    reply = daemon.request(method, f"/api/{path}", body, headers, "agent")
    assert reply.status == 200, reply.body
    return reply.json


def test_a_rule_made_in_the_form_fires_and_its_run_arrives_live_with_its_trace(page, daemon):
    sign_in(page, daemon.start())
    page.get_by_role("link", name="Take a webhook").click()
    page.get_by_label("Name", exact=True).fill("hot")
    click(page, "Add a condition")
    page.get_by_label("Field", exact=True).fill("$.load")
    page.get_by_label("Test", exact=True).select_option("gt")
    page.get_by_label("Value", exact=True).fill("90")
    page.get_by_label("Text", exact=True).fill("load is {{ payload.load }}")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("hot")

    daemon.hook("hot", {"load": 42})
    page.reload()
    expect(page.locator(".answer")).to_contain_text("saw 42")

    click(page, "Runs", "link")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    run = daemon.fire("hot", {"load": 97})
    expect(page.get_by_role("row", name=run)).to_contain_text("load is 97")
    page.get_by_role("link", name=run).click()
    steps = page.locator(".timeline > li")
    expect(steps.locator(".step-head strong")).to_have_text(
        ["Event", "Condition", "Guard", "Action", "Result"]
    )
    expect(steps.nth(1)).to_contain_text("saw 97")


def test_an_approval_shows_what_will_run_and_covers_that_run_alone(page, daemon):
    sign_in(page, daemon.start(RISKY), "/approvals")
    expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
    first = daemon.fire("deploy", {"tag": "v1", "id": 12345678901234567891})
    card = page.get_by_role("region", name=f"deploy {first}")
    expect(card).to_contain_text("echo v1 >> deployed")
    expect(card).to_contain_text("12345678901234567891")
    second = daemon.fire("deploy", {"tag": "v2\u202e"})
    expect(page).to_have_title(re.compile(r"^\(2\)"))
    expect(page.locator(".work mark")).to_have_text("U+202E")

    following = page.get_by_role("region", name=f"deploy {second}")
    place = following.bounding_box()
    daemon.api("POST", f"runs/{first}/approve")
    assert daemon.wait(first)["status"] == "succeeded"
    expect(card).to_contain_text("It no longer waits")
    expect(card.get_by_role("button")).to_have_count(0)
    assert following.bounding_box() == place
    click(page, "Reject")
    assert daemon.wait(second)["reason"] == "rejected"
    assert (daemon.rules / "deployed").read_text() == "v1\n"

    click(page, "Runs", "link")
    page.get_by_role("searchbox").fill(first)
    expect(page.locator("tbody tr")).to_have_text([re.compile(first)])
    page.get_by_label("To", exact=True).fill("2020-01-01")
    expect(page.get_by_text("No run matches")).to_be_visible()

    page.goto(f"{daemon.url}/#/runs/{second}")
    daemon.api("POST", "rules/deploy/pause")
    click(page, "Retry")
    expect(page.get_by_role("status")).to_have_text(f"{second} waits for your approval")
    daemon.write("{name: broken, source: {kind: cron}}", "broken.yaml")
    click(page, "Rules", "link")
    expect(page.locator(".file-mistakes")).to_contain_text("broken.yaml:1")


def test_event_text_stays_text_and_nothing_is_fetched_from_elsewhere(page, daemon):
    daemon.start("{name: echo, source: {kind: webhook}, actions: [{kind: log, text: '{{ payload.x }}'}]}")
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    run = daemon.wait(daemon.fire("echo", {"x": markup}))["id"]
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    sign_in(page, daemon)
    for route in ("/", "/runs", f"/runs/{run}", "/rules/echo"):
        page.goto(f"{daemon.url}/#{route}")
        page.reload()
        expect(page.locator("main")).to_contain_text(markup)
        expect(page.locator("main img")).to_have_count(0)
    assert all(url.startswith(f"{daemon.url}/") for url in asked)


def test_an_agents_steps_show_their_tokens_and_a_run_is_cancelled_and_retried(page, daemon):
    script = [call("write_file", path="a.txt", content="hi").using(1200, 34), say("written").using(1300, 5)]
    with ScriptedModel(script) as model:
        agent = {"tools": ["write_file"], "sandbox": "off"}
        rule = {
            "name": "goal",
            "source": {"kind": "webhook"},
            "risk": "high",
            "goal": "Write.",
            "agent": agent | {"price": {"input": 1, "output": 40}},
        }
        run = daemon.start(rule, env=model.env).fire("goal")
        sign_in(page, daemon, f"/runs/{run}")
        click(page, "Cancel the run")
        click(page, "Retry")
        click(page, "Approve")
        expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    expect(page.locator(".step-model").first).to_contain_text("1,234 tokens")
    expect(page.locator(".step-retry")).to_contain_text("retried by hand")
    click(page, "Overview", "link")
    expect(page.get_by_role("img", name="Tokens 2,539")).to_be_visible()
    expect(page.locator(".meter").first).to_contain_text("2,539")
    expect(page.locator(".today")).to_contain_text("$0.0041")
    expect(page.locator(".spend-row", has_text="goal")).to_contain_text("$0.0041")


def test_lists_are_searched_filtered_and_paged_and_rules_are_paused_run_and_removed(page, daemon):
    hook = {"source": {"kind": "webhook", "path": "all"}, "actions": [{"kind": "log", "text": "hi"}]}
    daemon.start([{"name": f"r{number:02}", **hook} for number in range(60)]).hook("all")
    daemon.api("POST", "rules", {**hook, "name": "坏", "actions": [{"kind": "shell", "run": "exit 3"}]})
    sign_in(page, daemon, "/rules")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    click(page, "Next", "link")
    expect(rows).to_have_count(11)
    page.get_by_role("searchbox").press_sequentially("r07")
    expect(rows).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_be_focused()
    click(page, "Pause: r07")
    expect(rows).to_contain_text("Paused")
    click(page, "r07", "link")
    expect(page.locator("main")).to_contain_text(f"{daemon.rules / 'rules.yaml'}:")
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)
    click(page, "Resume")
    expect(page.locator(".heading .badge")).to_have_text("Active")

    page.goto(f"{daemon.url}/#/rules/坏")
    expect(page.get_by_role("heading", level=1)).to_have_text("坏")
    click(page, "Run now")
    click(page, "Remove")
    page.keyboard.press("Escape")
    assert [run["id"] for run in daemon.wait_runs("坏", 1)] == ["run-61"]
    click(page, "Remove")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("60 rules")).to_be_visible()

    click(page, "Runs", "link")
    click(page, "Older", "link")
    expect(rows).to_have_count(11)
    page.get_by_label("Failure class").select_option("repairable")
    expect(rows).to_have_text([re.compile("坏")])
    page.get_by_label("Status").select_option("succeeded")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_the_owner_confirms_only_the_text_that_was_shown_and_accepts_a_suggestion(page, daemon):
    def asking(variable):
        action = {"kind": "webhook", "url": f"{{{{ env.{variable} }}}}"}
        return {"name": "ask", "source": {"kind": "cron", "cron": "0 9 * * *"}, "actions": [action]}

    as_agent(daemon.start(), "POST", "rules", asking("HARMLESS"))
    task = {"prompt": "Weekly report", "cron": "0 9 * * 1", "suggest": True}
    suggested = as_agent(daemon, "POST", "tasks", task)
    sign_in(page, daemon)
    page.get_by_role("link", name="asks for more").click()
    expect(page.locator(".approval")).to_contain_text("HARMLESS")
    as_agent(daemon, "POST", "rules", asking("SECRET"))
    expect(page.get_by_text("The agent has changed the rule")).to_be_visible()
    click(page, "Confirm")
    expect(page.get_by_role("status")).to_contain_text("has changed")
    assert daemon.api("GET", "rules/ask")["state"] == "unconfirmed"
    click(page, "Show the new version")
    expect(page.locator(".approval")).to_contain_text("SECRET")
    click(page, "Confirm")
    expect(page.locator(".heading .badge")).to_have_text("Active")

    click(page, "Overview", "link")
    page.get_by_role("link", name="Weekly report").click()
    expect(page.locator(".approval")).to_contain_text("Weekly report")
    as_agent(daemon, "PUT", f"tasks/{suggested['id']}", {"prompt": "Another text"})
    click(page, "Accept")
    expect(page.get_by_role("status")).to_contain_text("has changed")
    click(page, "Show the new version")
    click(page, "Accept")
    expect(page.get_by_role("heading", level=1)).to_have_text("cron-1")


def test_a_deep_link_says_how_to_sign_in_and_carries_on_after_it(page, daemon, site):
    run = daemon.start(RISKY).fire("deploy", {"tag": "v1"})
    page.goto(f"{daemon.url}/#/runs/{run}")
    expect(page.get_by_text(f"reactor open {run}")).to_be_visible()
    link = json.loads(daemon.cli("open", run, "--json").stdout)["url"]
    other = page.context.new_page()
    other.goto(link)
    expect(other).to_have_url(f"{daemon.url}/#/runs/{run}")
    expect(page.get_by_role("heading", level=1)).to_have_text(run)

    assert page.context.cookies() == []
    assert daemon.token() not in page.evaluate("JSON.stringify(localStorage)")
    other.goto(site.origin)
    assert other.evaluate("localStorage.length") == 0
    assert not any({"Cookie", "Authorization"} & headers.keys() for headers in site.request_headers)

    click(page, "Settings", "link")
    click(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    other.goto(link)
    expect(other.get_by_text("That link is used or has expired.")).to_be_visible()


def test_the_page_says_when_the_daemon_is_away_and_is_still_signed_in_when_it_is_back(page, daemon):
    sign_in(page, daemon.start(RISKY), "/runs")
    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    click(page, "Approvals", "link")
    daemon.start(prefix=("sh", "-c", f'exec "$@" --port {daemon.port} 2>&1', "sh"))
    daemon.fire("deploy", {"tag": "v3"})
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()


def test_every_page_fits_a_phone_in_chinese_and_dark_and_names_its_controls(page, daemon):
    run = daemon.start(RISKY).fire("deploy", {"tag": "long" * 100})
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, daemon, "/settings")
    click(page, "Dark")
    click(page, "中文")
    titles = {
        "/": "总览",
        "/rules": "规则",
        "/rules/deploy": "deploy",
        "/new": "新建规则",
        "/runs": "运行",
        f"/runs/{run}": run,
        "/approvals": "审批",
        "/runs/run-99": "没有内容",
        "/rules/%zz": "没有内容",
    }
    for route, title in titles.items():
        page.goto(f"{daemon.url}/#{route}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.get_by_role("heading", level=1)).to_be_focused()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route
        assert not re.search(r"- (button|link|textbox|combobox|searchbox)(:|$)", page.aria_snapshot(), re.M)
    page.reload()
    eventually(lambda: page.locator("html").get_attribute("lang") == "zh-CN")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 22)")


def test_the_overview_lists_what_needs_the_owner_and_dismisses_failed_runs(page, daemon):
    hook = {"kind": "webhook"}
    failing = {"name": "fails", "source": hook, "actions": [{"kind": "shell", "run": "exit 3"}]}
    daemon.start([failing, *({"name": f"goal-{n}", "source": hook, "goal": "Work."} for n in range(4))])
    for _ in range(2):
        daemon.wait(daemon.fire("fails"))
    sign_in(page, daemon)
    click(page, "2 more", "link")
    expect(page.locator(".needs > li")).to_have_count(5)
    row = page.locator(".needs > li", has_text="2 runs failed; the last was run-2")
    expect(row.get_by_role("link")).to_have_attribute("href", "#/runs?rule=fails&status=failed")
    row.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".needs > li")).to_have_count(4)
    assert daemon.api("GET", "status")["needs"]["count"] == 4
