import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { sourceOf, states } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { empty, searchBox, select, sourceTile, stateBadge, statusBadge, when } from "../parts/basics.js";
import { firstRule } from "../parts/first-rule.js";
import { heading, linkButton } from "../parts/heading.js";
import { pauseButton, runButton } from "../parts/rule-buttons.js";
import { PAGE_SIZE, pager, table } from "../parts/table.js";

export function load({ api, query: { search, state, offset } }) {
  return api.get("rules", { search, state, offset, limit: PAGE_SIZE + 1 });
}

export function view(page) {
  const { search = "", state = "" } = page.query;
  const offset = Number(page.query.offset || 0);
  const buttons = [
    linkButton(t("Schedule a prompt"), "#/new?preset=prompt", "clock"),
    linkButton(t("New rule"), "#/new", "plus", "primary"),
  ];
  const counts = page.centre.attention?.rules ?? {};
  const total = Object.values(counts).reduce((sum, each) => sum + each, 0);
  const top = heading({ title: t("Rules"), lede: t("{n} rule|{n} rules", { n: total }), buttons });
  if (!total) return [top, h("section.card", firstRule())];

  const options = Object.entries(states()).map(([name, [label]]) => [
    name,
    `${label} (${amount(counts[name])})`,
  ]);
  const onchange = (event) => page.filter({ state: event.target.value, offset: null });
  return [
    top,
    h(
      "div.filters",
      searchBox(t("Search names and descriptions"), search, (text) =>
        page.filter({ search: text, offset: null }),
      ),
      select({ "aria-label": t("State"), value: state, onchange }, [["", t("Any state")], ...options]),
    ),
    h(
      "section.card",
      page.data.length
        ? ruleTable(page)
        : empty("search", t("No rule matches"), h("p", t("Try fewer words, or another state."))),
    ),
    pager(
      offset > 0 && [t("Previous"), page.link({ offset: Math.max(offset - PAGE_SIZE, 0) })],
      page.data.length > PAGE_SIZE && [t("Next"), page.link({ offset: offset + PAGE_SIZE })],
    ),
  ];
}

function ruleTable(page) {
  const name = (rule) =>
    h(
      "div.row",
      sourceTile(rule),
      h(
        "div.grow",
        h("a.cover.clamp", { href: path`#/rules/${rule.name}` }, h("strong", rule.name)),
        h("span.muted.clamp", [sourceOf(rule.source)[0], rule.description].filter(Boolean).join(" · ")),
      ),
    );
  const named = (rule) => ({ named: rule.name });
  return table("rules", page.data.slice(0, PAGE_SIZE), (rule) => rule.name, {
    name: [t("Rule"), name],
    state: [t("State"), (rule) => stateBadge(rule.state)],
    source: [t("Source"), health],
    last: [t("Last run"), ({ last_run: run }) => run && statusBadge(run.status)],
    tools: [
      t("Actions"),
      (rule) => [runButton(page, rule, named(rule)), pauseButton(page, rule, named(rule))],
    ],
  });
}

function health({ health: { ok, error, last_read_at: read }, next_at: next, source }) {
  if (!ok) return h("span.clamp.toned.bad", { title: error }, t("Failing"), " · ", error);
  if (source === "cron") return next && h("span.muted", t("Next run"), " ", when(next));
  return h("span.muted", read ? [t("Last read"), " ", when(read)] : t("No reading yet"));
}
