// The face of the widget's button. Its hands point at the next due time.

import { h } from "../lib/dom.js";

export function clockFace({ due, dueText, waiting, failed }) {
  const time = new Date(due ?? Date.now());
  const hand = (name, length, turns) => h(`path.hand.${name}`, { d: `M30 30v${-length}`, vars: { turns } });
  const tick = (_, hour) =>
    h("path.tick", { d: `M30 4.5v${hour % 3 ? 1.5 : 3.5}`, vars: { turns: hour / 12 } });
  return [
    h(
      "svg",
      { viewBox: "0 0 60 60", "aria-hidden": true },
      Array.from({ length: 12 }, tick),
      hand("hour", 11, (time.getHours() + time.getMinutes() / 60) / 12),
      hand("minute", 17, time.getMinutes() / 60),
      h("circle", { cx: 30, cy: 30, r: 2.6 }),
    ),
    dueText && h("span.due", dueText),
    waiting > 0 && h("span.waiting", waiting > 99 ? "99+" : waiting),
    failed && h("span.failed", "!"),
  ];
}
