import { path, query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { distinctTimes } from "../lib/format.js";
import { sourceOf } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { callout, card, facts, stateBadge, when } from "../parts/basics.js";
import { budgetMeters } from "../parts/budget.js";
import { code, exact } from "../parts/code.js";
import { heading, linkButton } from "../parts/heading.js";
import { explanation } from "../parts/insight.js";
import { needRow } from "../parts/needs.js";
import { proposalCard } from "../parts/proposal.js";
import { awaitsOwner, pauseButton, removeButton, runButton } from "../parts/rule-buttons.js";
import { runTable } from "../parts/run-table.js";

export async function load({ api, subject }) {
  const [rule, explained, runs] = await Promise.all([
    api.get(path`rules/${subject}`),
    api.get(path`rules/${subject}/explain`),
    api.get("runs", { rule: subject, limit: 8 }),
  ]);
  return { rule, explained, runs };
}

export function view(page) {
  const { rule, explained, runs } = page.data;
  const buttons = [
    runButton(page, rule),
    pauseButton(page, rule),
    !rule.file && linkButton(t("Edit"), path`#/rules/${rule.name}/edit`, "edit"),
    !rule.file && !awaitsOwner(rule) && removeButton(page, rule),
  ];
  const allRuns = h("a", { href: `#/runs${query({ rule: rule.name })}` }, t("All runs"));
  const meters = budgetMeters(rule.budget);
  const needs = rule.needs.first
    .filter(({ kind }) => !["mistake", "source", "cannot-run", "confirmation", "suggestion"].includes(kind))
    .map((need) => needRow(need, { page }));
  return [
    heading({
      title: rule.name,
      badge: stateBadge(rule.state),
      lede: rule.description,
      back: [t("Rules"), "#/rules"],
      buttons,
    }),
    rule.mistakes.map((each) => troubleCallout(t("The last good version is running"), [each.text])),
    rule.obstacles.length > 0 && troubleCallout(t("It cannot run"), rule.obstacles),
    !rule.health.ok && troubleCallout(t("Its source is failing"), [rule.health.error]),
    needs.length > 0 && card(t("Needs you"), null, h("ul.rows.needs", needs)),
    awaitsOwner(rule)
      ? proposalCard(page, rule)
      : h(
          "div.columns.loose",
          h(
            "div.stack",
            card(t("Why did it fire, or not?"), null, h("div.padded.stack", explanation(explained))),
            card(
              t("Definition"),
              null,
              h(
                "div.padded.stack",
                h("p", exact(rule.words)),
                code(rule.yaml, { whole: true }),
                rule.file && place(rule),
              ),
            ),
          ),
          h(
            "div.stack",
            card(t("Details"), null, h("div.padded.stack", details(rule), meters)),
            rule.last_event &&
              card(
                t("Last reading"),
                h("span.muted", when(rule.last_event.time)),
                h("div.padded", code(rule.last_event.payload)),
              ),
          ),
        ),
    runs.length > 0 && card(t("Latest runs"), allRuns, runTable(runs)),
  ];
}

function troubleCallout(title, causes) {
  const lines = causes.map((cause) => h("p", cause));
  return callout("bad", "alert", h("strong", title), lines);
}

function place({ file, line }) {
  return callout(
    "plain",
    "file",
    h("p", t("This rule lives in a file. Edit it there; Reactor reloads it when you save.")),
    h("code", line ? `${file}:${line}` : file),
  );
}

function details(rule) {
  const origins = { file: t("A file"), owner: t("You"), agent: t("An agent") };
  const problem = rule.obstacles.length ? t("It cannot run") : !rule.health.ok && t("Failing");
  return facts(
    [t("Source"), sourceOf(rule.source)[0]],
    [
      t("Health"),
      problem ? h("span.toned.bad", problem) : rule.state === "active" && h("span.toned.good", t("Healthy")),
    ],
    [t("Address"), rule.hook && h("code", location.origin + rule.hook)],
    [
      t("Next times"),
      rule.next_times.length > 0 && distinctTimes(rule.next_times).map((time) => h("div.next-time", time)),
    ],
    [t("Cooldown ends"), when(rule.cooldown_until)],
    [t("Paused"), rule.paused_because],
    [t("Approval"), rule.risk === "high" && t("Each run waits for you")],
    [t("Defined by"), origins[rule.origin]],
    [t("Session"), rule.session],
    [t("Workspace"), h("code", rule.workspace)],
  );
}
