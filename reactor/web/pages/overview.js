import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { t } from "../lib/language.js";
import { callout, card, segments } from "../parts/basics.js";
import { budgetMeters } from "../parts/budget.js";
import { runsChart, slotsOf, tokensChart } from "../parts/chart.js";
import { dueList } from "../parts/due.js";
import { firstRule } from "../parts/first-rule.js";
import { heading, linkButton } from "../parts/heading.js";
import { needsCount, needsList } from "../parts/needs.js";
import { runTable } from "../parts/run-table.js";

export async function load({ api, query }) {
  const days = { 7: 7, 30: 30 }[query.days] ?? 1;
  const [overview, tallies, runs] = await Promise.all([
    api.get("overview"),
    api.get("activity", { hours: 24 * days + 1 }),
    api.get("runs", { limit: 6 }),
  ]);
  return { overview, runs, days, slots: slotsOf(tallies, days) };
}

export function view(page) {
  const { overview, runs, days, slots } = page.data;
  const count = needsCount(overview);
  const lede = [
    t("{n} active rule|{n} active rules", { n: overview.rules.active }),
    t("{n} running", { n: overview.running }),
    t("{n} waiting", { n: overview.waiting }),
  ];
  const list = needsList(overview, { page, all: page.query.needs === "all" });
  const needs = card(t("Needs you"), count > 0 && h("span.count", amount(count)), list);
  const top = [
    heading({
      title: t("Overview"),
      lede: lede.join(" · "),
      buttons: linkButton(t("New rule"), "#/new", "plus", "primary"),
    }),
    overview.storage_problem &&
      callout("bad", "alert", h("strong", t("Nothing can be stored")), h("p", overview.storage_problem)),
  ];
  if (!runs.length && !Object.values(overview.rules).some(Boolean))
    return [top, count > 0 && needs, h("section.card", firstRule())];

  const ranges = [
    [1, t("24 hours")],
    [7, t("7 days")],
    [30, t("30 days")],
  ];
  const ruleLink = (rule) => h("a", { href: path`#/rules/${rule}` }, rule);
  return [
    top,
    h("div.columns", needs, card(t("Due next"), null, dueList(overview.due.slice(0, 4)))),
    h(
      "div.columns",
      card(
        t("Activity"),
        segments(t("Period"), ranges, days, (value) => page.filter({ days: value })),
        h("div.charts", runsChart(slots), tokensChart(slots)),
      ),
      card(
        t("Budgets today"),
        null,
        h(
          "div.padded.stack",
          budgetMeters(overview.budget, t("All rules")),
          overview.budgets.map((each) => budgetMeters(each, ruleLink(each.rule), { mostUsed: true })),
        ),
      ),
    ),
    runs.length > 0 && card(t("Latest runs"), h("a", { href: "#/runs" }, t("All runs")), runTable(runs)),
  ];
}
