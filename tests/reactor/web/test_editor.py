import re

import yaml
from playwright.sync_api import expect

from tests.support.browser import sign_in, slow_down

RULE = """\
name: watch
source:
  kind: webhook
  auth: none
conditions:
- field: $.version
  op: eq
  value: 1.10
- any:
  - field: $.id
    op: in
    value:
    - 007
    - 12345678901234567891
actions:
- kind: shell
  run:
  - echo
  - '{{ payload.version }}'
  timeout: 1m
retries: 3
"""


def field(page, label):
    return page.get_by_label(label, exact=True)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_edit_in_the_form_changes_nothing_else_and_is_tried_on_the_last_real_event(page, daemon):
    daemon.start().api("POST", "rules", RULE)
    daemon.hook("watch", {"version": "1.11", "id": "007"})
    sign_in(page, daemon, "/rules/watch/edit")
    value, nested = field(page, "Value").first, field(page, "Value").last
    expect(nested).to_have_value("[007, 12345678901234567891]")
    expect(value).to_have_value("1.10")
    click(page, "Dry run")
    expect(page.get_by_text("It would not fire")).to_be_visible()
    value.fill("1.11")
    click(page, "Dry run")
    expect(page.get_by_text("It would fire", exact=True)).to_be_visible()
    field(page, "Payload for the dry run").fill("{}")
    expect(page.locator(".trial")).to_be_hidden()
    click(page, "Backtest")
    expect(page.locator(".trial .facts dd")).to_have_text(["1", "1", "0"])

    value.fill("1.20")
    field(page, "Cooldown").fill("5m")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("watch")
    assert (
        daemon.api("GET", "rules/watch")["yaml"] == RULE.replace("1.10", "1.20") + "guards:\n  cooldown: 5m\n"
    )
    assert daemon.runs() == []


POLL = """
name: poll
enabled: false
source: {kind: command, run: ./status, every: 1h, timeout: 5s}
conditions:
  - {field: $.a, op: exists}
  - {field: $.b, op: exists}
  - {field: $.version, op: in, value: ["3.1", "3.9"]}
actions: {kind: shell, run: ./mend, env: {A: b}, when: {field: $.payload.a, op: exists}}
verify: {kind: file-exists, path: done}
"""


def test_on_a_slow_link_quick_edits_all_arrive_keep_their_types_and_are_not_lost_by_leaving(page, daemon):
    daemon.start().api("POST", "rules", POLL)
    sign_in(page, daemon, "/rules/poll/edit")
    expect(field(page, "Value")).to_have_value("['3.1', '3.9']")
    checks = []
    page.on("request", lambda request: request.url.endswith("drafts/check") and checks.append(request))
    slow_down(page, 300)

    click(page, "Remove: conditions 1")
    click(page, "Remove: conditions 1")
    field(page, "Value").fill("['3.1', '3.9', '3.12']")
    click(page, "Fire only when the match begins")
    expect(page.get_by_text("fires again at every reading")).to_be_hidden()
    field(page, "Source").select_option("http-poll")
    expect(page.get_by_role("dialog")).to_contain_text("dropped: timeout")
    click(page, "Switch")
    field(page, "URL").fill(f"{daemon.url}/healthz")
    field(page, "Action").select_option("prompt")
    click(page, "Switch")
    field(page, "Prompt").fill("Mend it.")
    field(page, "It works in").select_option("repo")
    field(page, "Repository").fill("/srv/app.git")
    field(page, "Push its change to the branch").fill("mend")
    field(page, "Review").select_option("true")
    field(page, "Network").select_option("hosts")
    field(page, "Hosts").fill("[pypi.org]")
    page.get_by_role("navigation").get_by_role("link", name="Runs").click()
    click(page, "Keep it")
    expect(page).to_have_url(re.compile("/edit$"))
    click(page, "Add a check")
    field(page, "Command").fill("true")
    click(page, "Save")

    expect(page.get_by_role("heading", level=1)).to_have_text("poll")
    assert yaml.safe_load(daemon.api("GET", "rules/poll")["yaml"]) == {
        "name": "poll",
        "enabled": False,
        "source": {"kind": "http-poll", "every": "1h", "url": f"{daemon.url}/healthz"},
        "conditions": [{"field": "$.version", "op": "in", "value": ["3.1", "3.9", "3.12"]}],
        "trigger": "edge",
        "actions": {"kind": "prompt", "text": "Mend it.", "when": {"field": "$.payload.a", "op": "exists"}},
        "verify": [{"kind": "file-exists", "path": "done"}, {"kind": "command", "run": "true"}],
        "workspace": {"repo": "/srv/app.git"},
        "publish": {"branch": "mend"},
        "review": True,
        "agent": {"network": ["pypi.org"]},
    }
    assert len(checks) <= 16  # At most one for each step above.


def test_mistakes_stand_beside_their_field_and_their_line(page, daemon):
    sign_in(page, daemon.start(), "/new?preset=poll")
    field(page, "Interval").fill("often")
    expect(field(page, "Interval")).to_have_accessible_description(re.compile('"often" is not a duration'))
    expect(field(page, "Name")).to_have_attribute("aria-invalid", "false")
    click(page, "Save")
    expect(field(page, "Name")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "Name")).to_be_focused()

    click(page, "YAML")
    text = field(page, "The rule as YAML")
    text.fill("name: a\nsource: [")
    click(page, "Form")
    expect(page.get_by_role("status")).to_contain_text("Correct the YAML first")
    text.fill("name: a\nsource: {kind: webhook}\nactions: [{kind: log, txt: hi}]")
    expect(page.locator(".mistakes")).to_contain_text("Line 3")
    text.fill("name: a\nsource: {kind: webhook, timeout: 5s}\nactions: [{kind: log, text: hi}]")
    click(page, "Form")
    click(page, "Remove timeout")
    expect(field(page, "Text")).to_have_value("hi")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("a")


def test_a_scheduled_prompt_is_said_in_words_and_becomes_a_task(page, daemon):
    sign_in(page, daemon.start(), "/new?preset=prompt")
    field(page, "Cron expression").fill("30 18 * * 5")
    field(page, "Time zone").fill("Asia/Shanghai")
    expect(page.locator(".callout strong")).to_have_text("At 18:30 on Friday (Asia/Shanghai)")
    expect(page.locator(".times li")).to_contain_text(["18:30"] * 3)
    field(page, "Prompt").fill("Prepare the weekly report")
    click(page, "Backtest")
    expect(page.locator(".trial .facts")).to_contain_text("Tokens")
    click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("cron-1")
    (task,) = daemon.api("GET", "tasks")
    assert (task["prompt"], task["time_zone"]) == ("Prepare the weekly report", "Asia/Shanghai")

    in_chinese = {
        "0 9 * * MON-FRI": "每周一至周五 09:00",
        "0,30 8 1,15 * *": "每月1日、15日 08:00、08:30",
        "*/5 9-17 * * *": "每天 9点至17点，每5分钟",
        "0 0 13 * 5": "每月13日及每周五 00:00",
        "0 0 1 JAN *": "每年1月的1日 00:00",
        "0 0 L * *": None,
        "0 0 * * 1#2": None,
    }
    script = "async (all) => all.map((await import('/web/words/cron-zh.js')).cronInChinese)"
    assert page.evaluate(script, list(in_chinese)) == list(in_chinese.values())


def test_one_action_is_made_to_ask_and_the_rules_page_reads_well(page, daemon):
    rule = {
        "name": "restart",
        "source": {"kind": "cron", "every": "20s"},
        "goal": "Find the cause.",
        "on_success": [{"kind": "shell", "run": "./restart"}],
    }
    daemon.start().api("POST", "rules", rule)
    sign_in(page, daemon, "/rules/restart/edit")
    page.locator(".item").get_by_text("More options").first.click()
    field(page, "Sandbox").select_option("off")
    expect(field(page, "Sandbox")).to_have_accessible_description(re.compile("needs your approval"))
    field(page, "Ask before this action").select_option("high")
    click(page, "Save")
    words = "Find the cause; on success, run `./restart` outside the sandbox (if you approve it)"
    expect(page.get_by_text(words).first).to_be_visible()
    expect(page.locator(".callout", has_text="It cannot run")).to_contain_text("no model is set")
    times = page.locator("dt:text-is('Next times') + dd div").all_inner_texts()
    assert len(set(times)) == 5
