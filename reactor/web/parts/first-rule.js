// What a daemon without rules shows.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { empty, tile } from "./basics.js";

export function firstRule() {
  const start = (preset, picture, title, text) =>
    h(
      "a.start",
      { href: `#/new?preset=${preset}` },
      tile(picture, "accent"),
      h("strong", title),
      h("span.muted", text),
    );
  return empty(
    "rules",
    t("Make your first rule"),
    h(
      "p",
      t(
        "A rule watches a source, decides without a model whether to act, and then runs actions or an agent.",
      ),
    ),
    h(
      "div.starts",
      start("prompt", "clock", t("Schedule a prompt"), t("Ask an agent something every weekday morning.")),
      start("poll", "globe", t("Watch a URL"), t("Act when a field of its reply changes.")),
      start("webhook", "bolt", t("Take a webhook"), t("Act when another service posts an event.")),
    ),
    h("p", t("Or keep rules in files:"), " ", h("code", "reactor serve ./rules")),
  );
}
