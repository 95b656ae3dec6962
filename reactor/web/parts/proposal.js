// An agent's rule or suggestion, which does nothing until the owner agrees.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout, facts, tile } from "./basics.js";
import { code, exact } from "./code.js";
import { button, toast } from "./feedback.js";
import { icon } from "./icons.js";

export const proposalCard = (page, rule) => (rule.confirmation ? confirmation : suggestion)(page, rule);

function proposal(picture, tone, title, content, buttons) {
  return h(
    "section.card.approval",
    h("header", tile(picture, tone), h("h2.grow", title)),
    h("div.padded.stack", content),
    h("footer", h("div.buttons", buttons)),
  );
}

function dismissal(page, label, target, done) {
  return button({ label, picture: "cross" }, async () => {
    await page.api.post(target);
    toast(done);
    location.hash = "#/";
  });
}

function confirmation(page, rule) {
  // The agent may rewrite its rule at any time. What is confirmed is the text that was first shown.
  const { needs, yaml, fingerprint, workspace, sandbox } = (page.shown ??= rule.confirmation);
  const showNew = () => {
    page.shown = null;
    page.centre.redraw();
  };
  const confirm = () =>
    page.change(path`rules/${rule.name}/confirm`, t("Confirmed {name}", rule), { fingerprint });
  const content = [
    fingerprint !== rule.confirmation.fingerprint &&
      callout(
        "bad",
        "alert",
        h("p", t("The agent has changed the rule since this was shown.")),
        button({ label: t("Show the new version") }, showNew),
      ),
    h(
      "ul.findings",
      needs.map((need) => h("li.warn", icon("alert"), h("span", exact(need)))),
    ),
    code(yaml, { whole: true }),
    facts([t("Workspace"), workspace && h("code", workspace)], [t("Sandbox"), sandbox ? t("Yes") : t("No")]),
  ];
  return proposal("person", "warn", t("An agent's rule asks for more than it may have"), content, [
    dismissal(page, t("Refuse"), path`rules/${rule.name}/refuse`, t("Removed {name}", rule)),
    button({ label: t("Confirm"), picture: "check", look: "primary" }, confirm),
  ]);
}

function suggestion(page, rule) {
  async function accept() {
    const task = await page.api.post(path`suggestions/${rule.name}/accept`);
    toast(t("Saved {name}", task));
    location.hash = path`#/rules/${task.name}`;
  }
  return proposal(
    "spark",
    "accent",
    t("Suggested by an agent"),
    [h("p.answer", exact(rule.words)), code(rule.yaml, { whole: true })],
    [
      dismissal(page, t("Reject"), path`suggestions/${rule.name}/reject`, t("Removed {name}", rule)),
      button({ label: t("Accept"), picture: "check", look: "primary" }, accept),
    ],
  );
}
