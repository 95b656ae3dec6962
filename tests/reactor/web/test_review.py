import re
import shutil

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
    daemon.wait(run, "succeeded")
    shutil.rmtree(daemon.home / "changes")
    page.reload()
    expect(page.locator(".callout.plain")).to_contain_text("it was pruned")

    page.goto(f"{daemon.url}/#/rules/edit/edit")
    page.get_by_label("Goal", exact=True).fill("Work more.")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("edit")
    assert daemon.api("GET", "rules/edit")["definition"] == rule | {"goal": "Work more."}


def test_a_run_is_watched_and_its_kept_change_is_read_applied_undone_and_answered(page, daemon):
    def click(name, within=page):
        within.get_by_role("button", name=name, exact=True).click()

    check = "seq 3000; printf '\\033[31mbroken\\033[0m\\n'; exit 1"
    rule = {
        "name": "edit",
        "source": {"kind": "webhook"},
        "workspace": str(daemon.work),
        "goal": "Work.",
        "verify": [{"kind": "command", "run": check}],
        "agent": {"sandbox": "off"},
    }
    go = daemon.folder / "go"
    command = f"echo begun; until [ -e {go} ]; do sleep 0.1; done; seq 400 > a; touch $(seq -f f%g 24)"
    script = [call("run_command", command=command), *[say("<i>All written.</i>")] * 9]
    with ScriptedModel(script) as model:
        run = daemon.start(rule, env=model.env).fire("edit")
        sign_in(page, daemon, f"/runs/{run}")
        expect(page.locator(".running .tail")).to_have_text("begun")
        go.touch()
        expect(page.locator(".callout.bad .step-text:visible").last).to_have_text(
            re.compile(r"3000\sbroken$")
        )
        expect(page.locator(".card", has_text="The agent said")).to_contain_text("<i>All written.</i>")

        expect(page.locator(".diff")).to_have_count(20)
        click("Show more")
        expect(page.locator(".diff")).to_have_count(25)
        click("Show it")
        expect(page.locator(".line.added")).to_have_count(400)
        click("Apply")
        expect(page.get_by_role("dialog")).to_contain_text("has not passed the rule's checks")
        click("Apply", page.get_by_role("dialog"))
        expect(page.locator(".change .badge")).to_have_text("Applied")
        assert (daemon.work / "a").exists()
        click("Undo")
        click("Undo", page.get_by_role("dialog"))
        expect(page.locator(".change .badge")).to_have_text("Undone")
        assert not (daemon.work / "a").exists()

        page.get_by_label("Your reply").fill("Try harder.")
        click("Transcript")
        expect(page.locator(".transcript")).to_contain_text("seq 400 > a")
        click("Send")
        expect(page.locator(".facts").get_by_role("link")).to_have_text(run)
        daemon.wait("run-2")
    assert any("Try harder." in prompt for prompt in model.requests[-1].prompts)

    links = page.evaluate(
        """async () => {
            const { branchLink } = await import(new URL("parts/change.js", document.scripts[0].src));
            const requests = ["https://github.com/a/b/pull/3", "javascript:alert(1)//pull/3", null];
            return requests.map((pull_request) => branchLink({ branch: "fix/#1", pull_request }).href);
        }"""
    )
    assert links == ["https://github.com/a/b/tree/fix/%231", None, None]
