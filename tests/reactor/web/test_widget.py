import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in, start_on_same_port
from tests.support.daemon import eventually

RULES = """
    - {name: daily, source: {kind: cron, cron: 0 9 * * *, timezone: UTC}, actions: [{kind: log, text: hi}]}
    - {name: fine, source: {kind: webhook}, actions: [{kind: log, text: all is well}]}
    - {name: risky, source: {kind: webhook}, risk: high, actions: [{kind: log, text: hi}]}
    - {name: broken, source: {kind: webhook}, actions: [{kind: shell, run: exit 1}]}
    - {name: flaky, source: {kind: webhook}, retry_delay: 1h, actions: [{kind: shell, run: exit 75}]}
    - {name: lacking, source: {kind: webhook}, requires: {files: none}, actions: [{kind: log, text: hi}]}
"""
MARGIN = 16


@pytest.fixture
def host(daemon, site):
    """A page on an allowed origin, with the plain tag."""
    daemon.start(RULES, env={"REACTOR_ALLOWED_ORIGINS": f"{site.origin} {site.other_site}"})
    site.html = f'<button id="own">own</button><script src="{daemon.url}/widget.js"></script>'
    return site


def drag(page, locator, to):
    locator.hover()
    page.mouse.down()
    page.mouse.move(*to, steps=3)
    page.mouse.up()


def wait_for_box(locator, **wanted):
    def box():
        return {name: round(locator.bounding_box()[name]) for name in wanted}

    eventually(lambda: box() == wanted, lambda: f"{wanted}, not {box()}")


def test_the_clock_is_dragged_snaps_is_resized_and_remembers(page, host):
    page.goto(host.origin)
    clock, panel = page.locator(".clock"), page.locator(".panel")
    expect(clock).to_be_visible()
    wait_for_box(clock, x=1280 - 60 - MARGIN, y=800 - 60 - MARGIN, width=60)
    drag(page, clock, (200, 400))
    wait_for_box(clock, x=MARGIN, y=370)
    drag(page, clock, (640, 150))
    wait_for_box(clock, x=610, y=MARGIN)
    drag(page, clock, (90, 70))
    wait_for_box(clock, x=MARGIN, y=MARGIN)
    expect(panel).to_be_hidden()

    grip = page.locator(".grip").bounding_box()
    drag(page, page.locator(".grip"), (grip["x"] + 11 + 30, grip["y"] + 11 + 30))
    wait_for_box(clock, x=MARGIN, width=90, height=90)
    clock.click()
    page.locator(".corner").hover()
    corner = page.locator(".corner").bounding_box()
    drag(page, page.locator(".corner"), (corner["x"] + 11 + 100, corner["y"] + 11 - 100))
    wait_for_box(panel, width=480, height=440)

    page.reload()
    expect(clock).to_be_visible()
    wait_for_box(clock, x=MARGIN, y=MARGIN, width=90)
    clock.press("Enter")
    wait_for_box(panel, width=480, height=440)
    page.frame_locator("iframe").get_by_role("button", name="Rules").press("Escape")
    expect(clock).to_be_focused()
    clock.press("ArrowRight")
    clock.press("ArrowRight")
    wait_for_box(clock, x=1280 - 90 - MARGIN, y=MARGIN)
    page.set_viewport_size({"width": 360, "height": 500})
    wait_for_box(clock, x=360 - 90 - MARGIN, y=MARGIN)
    clock.click()
    wait_for_box(panel, x=MARGIN, width=360 - 2 * MARGIN)


def test_it_shows_what_is_due_and_waiting_and_alerts(page, host, daemon):
    sign_in(page, daemon).goto(host.origin)
    expect(page.locator(".due")).to_have_text("09:00")
    alerts = {
        "fine": "Fired and succeeded",
        "broken": "Failed",
        "flaky": "Failed, and is retrying",
        "lacking": "Blocked",
        "risky": "Waits for your approval",
    }
    for rule, text in alerts.items():
        daemon.fire(rule)
        expect(page.locator(".alert", has_text=rule)).to_have_text(rule + text)
    expect(page.locator(".waiting")).to_have_text(str(daemon.api("GET", "status")["needs"]["count"]))

    page.locator(".alert", has_text="risky").click()
    panel = page.frame_locator("iframe")
    expect(panel.locator(".timeline")).to_contain_text("waits for the owner")
    expect(panel.get_by_role("button", name="Approve")).to_have_count(0)
    with page.context.expect_page() as opened:
        panel.get_by_role("link", name="Open in the task centre").click()
    expect(opened.value.get_by_role("button", name="Approve")).to_be_visible()
    panel.get_by_role("button", name="Rules").click()
    panel.get_by_role("searchbox").fill("fl")
    expect(panel.locator(".rows strong")).to_have_text(["flaky"])
    daemon.kill()
    expect(page.locator(".clock")).to_have_accessible_name(re.compile("The daemon does not answer"))


def test_styles_cross_in_neither_direction_and_the_host_gets_no_credential(page, host, daemon):
    host.html = (
        "<style>* {color: red !important; font-size: 40px !important; letter-spacing: 9px}"
        "reactor-widget, iframe {display: none !important}</style><p class='clock'>own</p>"
        "<script>heard = []; addEventListener('message', (event) => heard.push(event.data))</script>"
    ) + host.html
    sign_in(page, daemon)
    keys = [
        json.loads(page.evaluate(f"localStorage['reactor.{name}']")) for name in ("session", "widget-key")
    ]
    page.goto(host.origin)
    due = page.locator(".due")
    expect(due).to_be_visible()
    for name, value in {"color": "rgb(27, 28, 37)", "font-size": "11px", "letter-spacing": "normal"}.items():
        expect(due).to_have_css(name, value)
    expect(page.locator("p.clock")).to_have_css("border-radius", "0px")
    page.locator("#own").click()

    reachable = page.evaluate(
        "JSON.stringify([heard, localStorage, document.querySelector('reactor-widget').shadowRoot.innerHTML])"
    )
    assert "09:00" in reachable
    assert not any(secret in reachable for secret in (*keys, daemon.token()))


def set_hidden(page, hidden):
    """Under Playwright, a page in the background still counts as visible."""
    page.frames[1].evaluate(
        """(value) => {
            Object.defineProperty(document, "hidden", {value, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_a_failure_is_marked_until_it_is_seen_whatever_the_page_was_doing(page, host, daemon):
    host.html = "<style>html, body {transform: scale(1); filter: blur(0); height: 3000px}</style>" + host.html
    sign_in(page, daemon).goto(host.origin)
    clock, alert, panel = page.locator(".clock"), page.locator(".alert"), page.frame_locator("iframe")
    expect(page.locator(".due")).to_be_in_viewport()
    set_hidden(page, True)
    daemon.wait(daemon.fire("broken"))
    set_hidden(page, False)
    expect(alert).to_have_text("brokenFailed")

    page.evaluate("document.documentElement.innerHTML = '<body>another page'")
    expect(page.locator(".failed")).to_be_in_viewport()
    clock.click()
    panel.get_by_role("button", name="Mark as seen").click()
    expect(page.locator(".failed")).to_be_hidden()
    daemon.fire("broken")
    expect(clock).to_have_accessible_name(re.compile("1 new failure"))
    expect(alert).to_be_visible()


def test_many_windows_share_one_connection(page, host, daemon):
    sign_in(page, daemon)
    host.html = f'<iframe src="{daemon.url}/web/widget/frame.html"></iframe>' * 6 + host.html
    first = page.context.new_page()
    first.goto(host.origin)
    expect(first.locator(".due")).to_be_visible()
    host.html = host.html.rpartition("</iframe>")[2]
    page.goto(host.origin)
    expect(page.locator(".due")).to_be_visible()
    daemon.fire("fine")
    expect(first.locator(".alert")).to_have_text("fineFired and succeeded")
    centre = page.context.new_page()
    centre.goto(daemon.url)
    expect(centre.get_by_role("heading", level=1)).to_have_text("Overview")
    with first.expect_response(lambda response: "/api/events" in response.url):
        page.close()
    daemon.fire("broken")
    expect(first.locator(".alert", has_text="broken")).to_be_visible()


def test_on_another_site_it_connects_by_its_tag_a_click_or_a_pasted_key_until_sign_out(page, host, daemon):
    plain, host.html = host.html, daemon.cli("open", "--widget").stdout
    page.goto(host.other_site)
    expect(page.locator(".due")).to_have_text("09:00")

    host.html = plain.replace("<script", '<script data-key="old"')
    centre = sign_in(page.context.new_page(), daemon, "/settings")
    page.reload()
    page.locator(".clock").click()
    panel = page.frame_locator("iframe")
    connect = panel.get_by_role("button", name="Connect", exact=True)
    expect(panel.get_by_text("tag is no longer valid")).to_be_visible()
    connect.press("Enter")  # Chromium may miss a click in a frame of another site that has just appeared.
    expect(panel.get_by_role("link", name="daily")).to_be_visible()

    daemon.kill()
    centre.get_by_role("button", name="Sign out").click()
    expect(centre.get_by_text("You are signed out here, but the daemon does not answer")).to_be_visible()
    start_on_same_port(daemon, env={"REACTOR_ALLOWED_ORIGINS": host.other_site})
    expect(centre.get_by_text("You are signed out here")).to_be_hidden()
    daemon.fire("fine")
    expect(connect).to_be_visible()

    host.reply_headers = {"Cross-Origin-Opener-Policy": "same-origin"}
    sign_in(centre, daemon)
    page.reload()
    page.locator(".clock").click()
    expect(connect).to_be_visible()  # A key is pressed without waiting for that.
    with page.context.expect_page() as opened:
        connect.press("Enter")
    panel.get_by_role("textbox").fill(opened.value.get_by_label("The widget's key").input_value())
    expect(panel.get_by_role("link", name="daily")).to_be_visible()


def test_a_page_on_any_other_origin_gets_nothing(page, daemon, site):
    daemon.start(RULES, env={"REACTOR_ALLOWED_ORIGINS": site.other_site})
    widget = daemon.api("GET", "widget")
    frames = (
        f'<iframe src="{daemon.url}/web/widget/frame.html"></iframe><iframe src="{daemon.url}/"></iframe>'
    )
    site.html = widget["tag"] + frames
    sign_in(page, daemon)
    with page.expect_console_message(lambda line: "allowed_origins" in line.text):
        page.goto(site.origin)
    expect(page.locator("reactor-widget")).to_have_count(0)
    assert [frame.url.startswith(daemon.url) for frame in page.frames] == [False] * 3
