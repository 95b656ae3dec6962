from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.model import ScriptedModel, call, say


def test_a_review_shows_its_reason_files_and_diff_and_the_form_keeps_its_keys(page, daemon):
    rule = {
        "name": "edit",
        "source": {"kind": "webhook"},
        "workspace": {"path": str(daemon.work)},
        "setup": [{"kind": "shell", "run": "true", "network": False}],
        "goal": "Work.",
        "protect": [],
        "review": True,
    }
    with ScriptedModel([call("write_file", path="a.txt", content="<b>bold</b>\n"), say("Done.")]) as model:
        daemon.start(env=model.env).api("POST", "rules", rule)
        run = daemon.wait(daemon.fire("edit"), "awaiting-approval")["id"]
    sign_in(page, daemon, f"/runs/{run}")
    review = page.locator(".review")
    expect(review).to_contain_text("the rule has review: true")
    expect(review.locator(".diff summary")).to_have_text("a.txt added +1 −0")
    expect(review.locator(".line.added")).to_contain_text("+<b>bold</b>")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".change .badge")).to_contain_text("Applied")
    expect(page.locator(".step-change").last).to_contain_text("applied the change")

    page.goto(f"{daemon.url}/#/rules/edit/edit")
    page.get_by_label("Goal", exact=True).fill("Work more.")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("edit")
    assert daemon.api("GET", "rules/edit")["definition"] == rule | {"goal": "Work more."}
