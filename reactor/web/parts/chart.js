// Runs and tokens over time, as stacked bars.

import { h } from "../lib/dom.js";
import { amount, clock, date, dayAndClock } from "../lib/format.js";
import { statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";

const ENDINGS = ["succeeded", "failed", "blocked", "cancelled"];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** Hourly tallies as one slot an hour, or for more than a day one slot a day, in the reader's zone. */
export function slotsOf(tallies, days) {
  const hour = Math.floor(Date.now() / 3_600_000);
  const starts =
    days === 1
      ? Array.from({ length: 24 }, (_, index) => (hour - 23 + index) * 3_600_000)
      : Array.from({ length: days }, (_, index) => new Date().setHours(24 * (index + 1 - days), 0, 0, 0));
  const day = (start) => date(start, { month: "short", day: "numeric" });
  const slots = starts.map((start) => ({
    start,
    tick: days === 1 ? clock(start) : day(start),
    name: days === 1 ? dayAndClock(start) : day(start),
    counts: {},
  }));
  for (const { hour, status, runs, tokens } of tallies) {
    const time = Date.parse(hour);
    const counts = slots.findLast((slot) => slot.start <= time)?.counts ?? {};
    counts[status] = (counts[status] ?? 0) + runs;
    counts.tokens = (counts.tokens ?? 0) + tokens;
  }
  return slots;
}

export const total = (slots, ...series) =>
  sum(slots.flatMap((slot) => series.map((name) => slot.counts[name] ?? 0)));
export const totalRuns = (slots) => total(slots, ...ENDINGS);
export const runsChart = (slots) =>
  chart(
    t("Runs"),
    slots,
    ENDINGS.map((name) => [name, statuses()[name][0]]),
  );
export const tokensChart = (slots) => chart(t("Tokens"), slots, [["tokens", t("Tokens")]]);

function chart(title, slots, series) {
  const names = series.map(([name]) => name);
  const top = roundUp(Math.max(...slots.map((slot) => total([slot], ...names))));
  const words = (some) => series.map(([name, label]) => `${label} ${amount(total(some, name))}`).join(", ");
  const piece = (slot, name) =>
    slot.counts[name] > 0 && h(`i.${name}`, { vars: { share: slot.counts[name] / top } });
  const bar = (slot) =>
    h(
      "div.bar",
      { title: `${slot.name}\n${words([slot])}` },
      names.map((name) => piece(slot, name)),
    );
  const key = ([name, label]) =>
    total(slots, name) > 0 && h("span", h(`i.${name}`), label, h("b", amount(total(slots, name))));
  return h(
    "figure.chart",
    h(
      "figcaption",
      h("div", h("span.label", title), h("span.figure", amount(total(slots, ...names)))),
      series.length > 1 && h("div.legend", series.map(key)),
    ),
    h(
      "div.plot",
      { role: "img", "aria-label": words(slots) },
      h(
        "div.scale",
        [top, top / 2, 0].map((each) => h("span", amount(each))),
      ),
      h("div.bars", slots.map(bar)),
      h(
        "div.ticks",
        [0, slots.length >> 1, slots.length - 1].map((index) => h("span", slots[index].tick)),
      ),
    ),
  );
}

// The half must be a whole number too.
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(number, 1)));
  return [2, 4, 6, 8, 10].map((each) => each * power).find((each) => each >= number);
}
