// How much of each daily limit is used.

import { h } from "../lib/dom.js";
import { amount, dollars } from "../lib/format.js";
import { t } from "../lib/language.js";

const NEARLY = 0.8;

export function budgetMeters({ limits, today }, owner) {
  const kinds = [
    ["tokens", t("Tokens"), amount],
    ["runs", t("Runs"), amount],
    ["cost", t("Cost"), dollars],
  ];
  return kinds
    .filter(([name]) => limits[`${name}_per_day`] !== undefined)
    .map(([name, label, format]) => {
      const limit = limits[`${name}_per_day`];
      const share = limit ? Math.min(today[name] / limit, 1) : 1;
      const tone = share === 1 ? "bad" : share >= NEARLY ? "warn" : "accent";
      return h(
        `div.meter.${tone}`,
        h("span.clamp", owner ? [owner, h("span.muted", ` · ${label}`)] : label),
        h("span.muted", `${format(today[name])} / ${format(limit)}`),
        h("div.track", { "aria-hidden": true }, h("i", { vars: { share } })),
      );
    });
}
