// Runs and tokens over time, as stacked bars.

import { h } from "../lib/dom.js";
import { amount, clock, date, dayAndClock, isoDay } from "../lib/format.js";
import { statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";

const HOUR = 3_600_000;
const ENDINGS = ["succeeded", "failed", "blocked", "cancelled"];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** Hourly tallies as one slot an hour, or for more than a day one slot a day, in the budgets' `zone`. */
export function slotsOf(tallies, days, zone) {
  const slots = days === 1 ? hourSlots() : lastDays(days, zone).map(daySlot);
  for (const { hour, status, runs, tokens } of tallies) {
    // Where midnight falls within an hour, the hour goes to the day that it ends in.
    const time = days === 1 ? Date.parse(hour) : isoDay(Date.parse(hour) + HOUR - 1, zone);
    const counts = slots.findLast((slot) => slot.start <= time)?.counts ?? {};
    counts[status] = (counts[status] ?? 0) + runs;
    counts.tokens = (counts.tokens ?? 0) + tokens;
  }
  return slots;
}

function hourSlots() {
  const hour = Math.floor(Date.now() / HOUR);
  const slot = (start) => ({ start, tick: clock(start), name: dayAndClock(start), counts: {} });
  return Array.from({ length: 24 }, (_, index) => slot((hour - 23 + index) * HOUR));
}

function daySlot(start) {
  const name = (options) => date(start, { ...options, timeZone: "UTC" });
  return {
    start,
    tick: name({ month: "short", day: "numeric" }),
    name: name({ dateStyle: "medium" }),
    counts: {},
  };
}

/** The days up to today, oldest first. */
export function lastDays(count, zone) {
  const today = Date.parse(isoDay(Date.now(), zone));
  return Array.from({ length: count }, (_, index) => isoDay(today - (count - 1 - index) * 24 * HOUR, "UTC"));
}

export const total = (slots, ...series) =>
  sum(slots.flatMap((slot) => series.map((name) => slot.counts[name] ?? 0)));
export const totalRuns = (slots) => total(slots, ...ENDINGS);
export const runsChart = (slots) =>
  chart(
    t("Runs that ended"),
    slots,
    ENDINGS.map((name) => [name, statuses()[name][0]]),
  );
export const tokensChart = (slots) => chart(t("Their tokens"), slots, [["tokens", t("Tokens")]]);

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
