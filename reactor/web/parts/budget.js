// How much of each daily limit is used.

import { h } from "../lib/dom.js";
import { amount, dollars } from "../lib/format.js";
import { t } from "../lib/language.js";

const NEARLY = 0.8;

export function budgetMeters({ limits, today }, owner, { mostUsed = false } = {}) {
  const meters = [
    ["tokens", t("Tokens"), amount],
    ["runs", t("Runs"), amount],
    ["cost", t("Cost"), dollars],
  ]
    .map(([name, label, format]) => ({ label, format, used: today[name], limit: limits[`${name}_per_day`] }))
    .filter(({ limit }) => limit !== undefined)
    .map((each) => ({ ...each, share: each.limit ? Math.min(each.used / each.limit, 1) : 1 }));
  const shown = mostUsed ? meters.sort((a, b) => b.share - a.share).slice(0, 1) : meters;
  return shown.map(({ label, format, used, limit, share }) =>
    h(
      "div.meter",
      { class: share === 1 ? "bad" : share >= NEARLY ? "warn" : "accent" },
      h("span.clamp", owner ? [owner, h("span.muted", ` · ${label}`)] : label),
      h("span.muted", `${format(used)} / ${format(limit)}`),
      h("div.track", { "aria-hidden": true }, h("i", { vars: { share } })),
    ),
  );
}
