// What waits for the owner.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { row, tile } from "./basics.js";
import { icon } from "./icons.js";

const SHOWN = 3;

export function needsCount({ approvals, unconfirmed, suggested, failing_sources, mistakes }) {
  return approvals.count + unconfirmed.count + suggested.count + failing_sources.count + mistakes.count;
}

export function needsList(attention, { base = "", target } = {}) {
  const toRule = ({ rule }) => path`#/rules/${rule}`;
  const kinds = [
    [
      "approvals",
      "shield",
      "warn",
      t("Waits for your approval"),
      ({ id }) => path`#/runs/${id}`,
      "#/approvals",
    ],
    [
      "unconfirmed",
      "person",
      "warn",
      t("An agent's rule asks for more than it may have"),
      toRule,
      "#/rules?state=unconfirmed",
    ],
    ["failing_sources", "alert", "bad", t("Its source is failing"), toRule, "#/rules"],
    ["suggested", "spark", "accent", t("Suggested by an agent"), toRule, "#/rules?state=suggested"],
    ["mistakes", "file", "bad", t("Mistakes in rule files"), () => null, "#/"],
  ];
  const lines = kinds.flatMap(([kind, picture, tone, meaning, hrefOf, all]) => {
    const { count, first = [] } = attention[kind];
    const line = (title, detail, href) =>
      row({
        href: href && base + href,
        target,
        lead: tile(picture, tone),
        title,
        detail,
        end: href && icon("forward"),
      });
    const shown = first.slice(0, SHOWN).map((each) => {
      const what = each.review ? t("Its change waits for your review") : meaning;
      const detail =
        each.text ?? [what, each.error ?? each.id ?? each.description].filter(Boolean).join(" · ");
      return line(each.rule ?? meaning, detail, hrefOf(each));
    });
    const more = count - shown.length;
    return more
      ? [...shown, line(shown.length ? t("{n} more", { n: more }) : String(more), meaning, all)]
      : shown;
  });
  const calm = {
    lead: tile("check", "good"),
    title: t("Nothing needs you"),
    detail: t("Approvals and failing sources show up here."),
  };
  return h("ul.rows.needs", lines.length ? lines : row(calm));
}
