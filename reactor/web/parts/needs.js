// What needs the owner.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { row, tile } from "./basics.js";
import { button } from "./feedback.js";
import { icon } from "./icons.js";

const SHOWN = 3;
const GROUPS = ["approvals", "unconfirmed", "problems", "failing_sources", "suggested", "mistakes"];

const kinds = () => ({
  approval: ["shield", "warn", t("Waits for your approval")],
  review: ["shield", "warn", t("Its change waits for your review")],
  confirmation: ["person", "warn", t("An agent's rule asks for more than it may have")],
  suggestion: ["spark", "accent", t("Suggested by an agent")],
  source: ["alert", "bad", t("Its source is failing")],
  mistake: ["file", "bad", t("Mistakes in rule files")],
  storage: ["alert", "bad", t("Nothing can be stored")],
  paused: ["pause", "bad", t("Paused after many failures")],
  "cannot-run": ["ban", "bad", t("It cannot run")],
  "failed-runs": ["cross", "bad", t("Failed runs wait for a retry")],
  "blocked-runs": ["ban", "warn", t("Blocked runs wait for a retry")],
  failing: ["cross", "bad", t("Its last run failed")],
  outage: ["alert", "warn", t("Its target is down")],
  vanished: ["file", "warn", t("It is gone from its file")],
  dropped: ["alert", "warn", t("Something was dropped")],
  "refused-delivery": ["shield", "warn", t("Deliveries were refused")],
  comparison: ["alert", "warn", t("It cannot compare its values")],
  "plain-text": ["alert", "warn", t("It gets plain text in place of fields")],
  encoding: ["alert", "warn", t("Its source reads text in another encoding")],
  chat: ["alert", "bad", t("The chat has failed")],
  notify: ["alert", "bad", t("Notices do not arrive")],
  clock: ["alert", "warn", t("The clock has jumped")],
  damage: ["alert", "bad", t("The database is damaged")],
});

export const needsCount = (attention) => GROUPS.reduce((sum, group) => sum + attention[group].count, 0);

function hrefOf({ kind, rule, id, count }) {
  if (id && count === 1) return path`#/runs/${id}`;
  if (id) return path`#/runs?rule=${rule}&status=${kind.split("-")[0]}`;
  return rule && !["mistake", "vanished"].includes(kind) ? path`#/rules/${rule}` : null;
}

function dismissButton(page, { rule, id, count }) {
  const target = id && count === 1 ? path`runs/${id}/` : rule ? path`rules/${rule}/` : "";
  const dismiss = () => page.change(`${target}dismiss`, t("Dismissed"));
  return h("span.answers", { key: target }, button({ label: t("Dismiss") }, dismiss));
}

/** With a `page`, what can be dismissed has a button. */
export function needRow(need, { base = "", target, page } = {}) {
  const [picture, tone, meaning] = kinds()[need.kind];
  const href = hrefOf(need);
  const title = need.rule ?? meaning;
  // The daemon's own text is English, so a kind that needs no detail is told in the page's language.
  const brief = !need.text || ["approval", "review", "confirmation", "suggestion"].includes(need.kind);
  const detail = brief
    ? [need.rule && meaning, need.id ?? need.description].filter(Boolean).join(" · ")
    : need.text;
  const lead = tile(picture, tone);
  if (page && need.dismissible)
    return row({
      lead,
      title: href ? h("a", { href }, title) : title,
      detail,
      end: dismissButton(page, need),
    });
  return row({ href: href && base + href, target, lead, title, detail, end: href && icon("forward") });
}

export function needsList(attention, { all, ...options } = {}) {
  const { base = "", target } = options;
  const lines = GROUPS.flatMap((group) => {
    const { count, first } = attention[group];
    const shown = (all ? first : first.slice(0, SHOWN)).map((need) => needRow(need, options));
    const more = count - shown.length;
    if (!more) return shown;
    const href = group === "approvals" ? "#/approvals" : !all && "#/?needs=all";
    const line = {
      href: href && base + href,
      target,
      lead: tile("alert"),
      title: t("{n} more", { n: more }),
      detail: !href && t("`reactor doctor` lists them all."),
      end: href && icon("forward"),
    };
    return [...shown, row(line)];
  });
  const calm = {
    lead: tile("check", "good"),
    title: t("Nothing needs you"),
    detail: t("Approvals and failures show up here."),
  };
  return h("ul.rows.needs", lines.length ? lines : row(calm));
}
