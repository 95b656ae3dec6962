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

/** The agent may rewrite its rule at any time. The owner agrees to the version that was first shown. */
function asFirstShown(page, latest) {
  const shown = (page.shown ??= latest);
  const showNew = () => {
    page.shown = null;
    page.centre.redraw();
  };
  const warning =
    shown.fingerprint !== latest.fingerprint &&
    callout(
      "bad",
      "alert",
      h("p", t("The agent has changed the rule since this was shown.")),
      button({ label: t("Show the new version") }, showNew),
    );
  return [shown, warning];
}

function confirmation(page, rule) {
  const [{ needs, yaml, fingerprint, workspace, sandbox }, warning] = asFirstShown(page, rule.confirmation);
  const confirm = () =>
    page.change(path`rules/${rule.name}/confirm`, t("Confirmed {name}", rule), { fingerprint });
  const content = [
    warning,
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
  const [{ words, yaml, fingerprint }, warning] = asFirstShown(page, rule);
  async function accept() {
    const task = await page.api.post(path`suggestions/${rule.name}/accept`, { fingerprint });
    toast(t("Saved {name}", task));
    location.hash = path`#/rules/${task.name}`;
  }
  return proposal(
    "spark",
    "accent",
    t("Suggested by an agent"),
    [warning, h("p.answer", exact(words)), code(yaml, { whole: true })],
    [
      dismissal(page, t("Reject"), path`suggestions/${rule.name}/reject`, t("Removed {name}", rule)),
      button({ label: t("Accept"), picture: "check", look: "primary" }, accept),
    ],
  );
}
