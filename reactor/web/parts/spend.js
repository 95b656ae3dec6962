// What the rules have spent: today, and by rule and day.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, date, dollars } from "../lib/format.js";
import { t } from "../lib/language.js";
import { folded } from "./code.js";

const ROWS_SHOWN = 7;
export const MOST_RULES = ROWS_SHOWN + 200;

// Tokens without a cost come from a model whose price is not known.
const costOf = ({ tokens, cost }) => (tokens && !cost ? "–" : dollars(cost));

export function spendFigures(spend) {
  const figure = (label, value) => h("div", h("span.label", label), h("span.figure", value));
  return h(
    "div.today",
    figure(t("Runs started"), amount(spend.runs)),
    figure(t("Tokens"), amount(spend.tokens)),
    figure(t("Cost"), costOf(spend)),
  );
}

export function spendTables({ total, rules, rule_count: ruleCount, days, pruned }) {
  if (!rules.length) return h("p.muted.padded", t("Nothing was spent in this period."));
  const ruleLink = ({ rule }) => h("a", { href: path`#/runs?rule=${rule}` }, rule);
  const dayName = ({ day }) => date(day, { dateStyle: "medium", timeZone: "UTC" });
  return [
    h(
      "div.spend",
      table(t("Rule"), rules, ruleLink, total, ruleCount),
      table(t("Day"), days.toReversed(), dayName, total),
    ),
    pruned && h("p.muted.padded", t("Earlier days are no longer in the history.")),
  ];
}

/** `count` is how many rows there are in all, if `rows` has only the first of them. */
function table(title, rows, nameOf, total, count = rows.length) {
  const measure = ["cost", "tokens", "runs"].find((each) => total[each]);
  const line = (kind, props, ...cells) => h(`div.spend-row${kind}`, props, cells);
  const cells = (...texts) => texts.map((text) => h("span", text));
  const amounts = (spend) => cells(amount(spend.runs), amount(spend.tokens), costOf(spend));
  const row = (spend) =>
    line(
      "",
      { vars: { share: spend[measure] / total[measure] } },
      h("span.clamp", nameOf(spend)),
      amounts(spend),
    );
  const rest = rows.slice(ROWS_SHOWN);
  return h(
    "div",
    line(".label", {}, cells(title, t("Runs"), t("Tokens"), t("Cost"))),
    rows.slice(0, ROWS_SHOWN).map(row),
    rest.length > 0 &&
      folded(
        t("{n} more", { n: count - ROWS_SHOWN }),
        rest.map(row),
        count > rows.length && h("p.muted", t("`reactor spend` lists them all.")),
      ),
    line(".total", {}, cells(t("Total")), amounts(total)),
  );
}
