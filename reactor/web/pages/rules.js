import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { sourceOf, states } from "../lib/labels.js";
import { t } from "../lib/language.js";
import {
  callout,
  empty,
  searchBox,
  select,
  sourceTile,
  stateBadge,
  statusBadge,
  when,
} from "../parts/basics.js";
import { exact, folded } from "../parts/code.js";
import { firstRule } from "../parts/first-rule.js";
import { heading, linkButton } from "../parts/heading.js";
import { pauseButton, runButton } from "../parts/rule-buttons.js";
import { PAGE_SIZE, pager, table } from "../parts/table.js";

const MISTAKES_SHOWN = 10;

export async function load({ api, query: { search, state, offset } }) {
  const [rules, { mistakes }] = await Promise.all([
    api.get("rules", { search, state, offset, limit: PAGE_SIZE + 1 }),
    api.get("status"),
  ]);
  return { rules, mistakes };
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
  const { rules, mistakes } = page.data;
  const top = [
    heading({ title: t("Rules"), lede: t("{n} rule|{n} rules", { n: total }), buttons }),
    mistakes.length > 0 && mistakeList(mistakes),
  ];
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
    h("section.card", rules.length ? ruleTable(page) : nothing(search.trim())),
    pager(
      offset > 0 && [t("Previous"), page.link({ offset: Math.max(offset - PAGE_SIZE, 0) })],
      rules.length > PAGE_SIZE && [t("Next"), page.link({ offset: offset + PAGE_SIZE })],
    ),
  ];
}

function mistakeList(mistakes) {
  const list = (some) =>
    h(
      "ul.file-mistakes",
      some.map(({ text }) => h("li.step-text", exact(text))),
    );
  const rest = mistakes.slice(MISTAKES_SHOWN);
  return callout(
    "bad",
    "file",
    h("strong", t("Mistakes in rule files")),
    list(mistakes.slice(0, MISTAKES_SHOWN)),
    rest.length > 0 && folded(t("{n} more", { n: rest.length }), list(rest)),
  );
}

function nothing(search) {
  const advice = /^run-\d+$/.test(search)
    ? linkButton(t("Open {id}", { id: search }), path`#/runs/${search}`)
    : h("p", t("Try fewer words, or another state."));
  return empty("search", t("No rule matches"), advice);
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
  return table("rules", page.data.rules.slice(0, PAGE_SIZE), (rule) => rule.name, {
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

function health({ health: { ok, error, last_read_at: read }, obstacles, next_at: next, source }) {
  const obstacle = obstacles.join("; ");
  if (obstacle) return h("span.clamp.toned.bad", { title: obstacle }, t("It cannot run"), " · ", obstacle);
  if (!ok) return h("span.clamp.toned.bad", { title: error }, t("Failing"), " · ", error);
  if (source === "cron") return next && h("span.muted", t("Next run"), " ", when(next));
  return h("span.muted", read ? [t("Last read"), " ", when(read)] : t("No reading yet"));
}
