// What can be done to a rule. With `named`, a button is an icon for a list, and says whose it is.

import { path } from "../lib/api.js";
import { t } from "../lib/language.js";
import { button, confirmed, toast } from "./feedback.js";
import { runNews } from "./run-news.js";

const look = (label, picture, named) => ({ label, picture, name: named && `${label}: ${named}` });

export const awaitsOwner = (rule) => ["unconfirmed", "suggested"].includes(rule.state);

export function runButton(page, rule, { named } = {}) {
  return (
    !awaitsOwner(rule) &&
    button(look(t("Run now"), "bolt", named), () => page.change(path`rules/${rule.name}/run`, runNews))
  );
}

export function pauseButton(page, rule, { named } = {}) {
  const [verb, label, picture, done] =
    rule.state === "paused"
      ? ["resume", t("Resume"), "play", t("Resumed {name}", rule)]
      : ["pause", t("Pause"), "pause", t("Paused {name}", rule)];
  return (
    ["active", "paused"].includes(rule.state) &&
    button(look(label, picture, named), () => page.change(path`rules/${rule.name}/${verb}`, done))
  );
}

export function removeButton(page, rule, label = t("Remove")) {
  return button({ label, picture: "trash" }, async () => {
    const consequence = t("Its unfinished runs are cancelled. Its history stays.");
    if (!(await confirmed(t("Remove {name}?", rule), consequence, t("Remove")))) return;
    await page.api.delete(path`rules/${rule.name}`);
    toast(t("Removed {name}", rule));
    location.hash = "#/rules";
  });
}
