// A list of runs.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, span } from "../lib/format.js";
import { causeOf } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { statusBadge, when } from "./basics.js";
import { gist } from "./code.js";
import { table } from "./table.js";

export const tookOf = (run) => run.duration !== null && span(run.duration);

export function runTable(runs) {
  const name = (run) =>
    h("a.cover.clamp", { href: path`#/runs/${run.id}` }, h("strong", run.rule), " ", h("span.muted", run.id));
  const outcome = (run) =>
    h(
      "span.clamp.muted",
      causeOf(run) && h("span.chip", causeOf(run), run.count > 1 && ` ×${amount(run.count)}`),
      gist(run.waits_for || run.message || run.summary),
    );
  return table("runs", runs, (run) => run.id, {
    status: [t("Status"), (run) => statusBadge(run.status)],
    name: [t("Rule"), name],
    outcome: [t("Result"), outcome],
    tokens: [t("Tokens"), (run) => run.tokens > 0 && amount(run.tokens)],
    took: [t("Took"), tookOf],
    time: [t("When"), (run) => when(run.created_at)],
  });
}
