import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, knownZone, ownZone } from "../lib/format.js";
import { t } from "../lib/language.js";
import { callout, card, segments } from "../parts/basics.js";
import { budgetMeters } from "../parts/budget.js";
import { lastDays, runsChart, slotsOf, tokensChart } from "../parts/chart.js";
import { dueList } from "../parts/due.js";
import { firstRule } from "../parts/first-rule.js";
import { heading, linkButton } from "../parts/heading.js";
import { needsCount, needsList } from "../parts/needs.js";
import { runTable } from "../parts/run-table.js";
import { MOST_RULES, spendFigures, spendTables } from "../parts/spend.js";

const DUE_SHOWN = 4;

export async function load({ api, query }) {
  const days = { 7: 7, 30: 30 }[query.days] ?? 1;
  const [overview, tallies, runs] = await Promise.all([
    api.get("overview"),
    api.get("activity", { hours: 24 * days + 1 }),
    api.get("runs", { limit: 6 }),
  ]);
  const zone = knownZone(overview.timezone);
  const spendDays = Number(query.spend) === 30 ? 30 : 7;
  const spend = await api.get("spend", { since: lastDays(spendDays, zone)[0], limit: MOST_RULES });
  return { overview, runs, days, zone, spend, spendDays, slots: slotsOf(tallies, days, zone) };
}

export function view(page) {
  const { overview, runs, days, zone, spend, spendDays, slots } = page.data;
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
    h("div.columns", needs, dueCard(overview)),
    h(
      "div.columns",
      card(
        t("Activity"),
        segments(t("Period"), ranges, days, (value) => page.filter({ days: value })),
        h("div.charts", runsChart(slots), tokensChart(slots)),
        zoneNote(days === 1 ? ownZone() : zone),
      ),
      card(
        t("Today"),
        h("span.muted", zone),
        h(
          "div.padded.stack",
          spendFigures(overview.budget.today),
          budgetMeters(overview.budget, t("All rules")),
          overview.budgets.length > 0 && h("h3", t("The rules nearest to their limits")),
          overview.budgets.map((each) => budgetMeters(each, ruleLink(each.rule), { mostUsed: true })),
        ),
      ),
    ),
    runs.length > 0 && card(t("Latest runs"), h("a", { href: "#/runs" }, t("All runs")), runTable(runs)),
    card(
      t("Spend"),
      segments(t("Period of spend"), ranges.slice(1), spendDays, (value) => page.filter({ spend: value })),
      spendTables(spend),
    ),
  ];
}

const zoneNote = (zone) => h("p.label.zone-note", t("Time zone: {zone}", { zone }));

function dueCard({ due, scheduled }) {
  const more = scheduled - DUE_SHOWN;
  return card(
    t("Due next"),
    due.length > 0 && h("span.muted", ownZone()),
    dueList(due.slice(0, DUE_SHOWN)),
    more > 0 && h("p.padded", h("a", { href: "#/rules?search=cron" }, t("{n} more", { n: more }))),
  );
}
