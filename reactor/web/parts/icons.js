// Line icons on a grid of 24.

import { h } from "../lib/dom.js";

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0z";
const PATHS = {
  alert: "M12 4 2.8 20h18.4zM12 10v4.5M12 17.3v.1",
  back: "m14.5 6-6 6 6 6",
  ban: `${RING}M5.7 5.7l12.6 12.6`,
  bolt: "M13 3 5 13.5h6.5L11 21l8-10.5h-6.5z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  clock: `${RING}M12 7v5l3.2 2`,
  cross: "m6.5 6.5 11 11M17.5 6.5l-11 11",
  dot: "M15 12a3 3 0 1 1-6 0 3 3 0 0 1 6 0zM13 12a1 1 0 1 1-2 0 1 1 0 0 1 2 0z",
  edit: "m4 20 1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  file: "M6 3h8l5 5v13H6zM13.5 3v5.5H19",
  filter: "M4 5h16l-6 7.5V19l-4 1.5v-8z",
  flag: "M6 21V4h12l-2.5 4.5L18 13H6",
  forward: "m9.5 6 6 6-6 6",
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18z`,
  leave: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  link: "M6 4v8a3 3 0 0 0 3 3h10M15 11l4 4-4 4",
  minus: "M6 12h12",
  overview: "M4 4h6.5v8H4zM13.5 4H20v5h-6.5zM13.5 12H20v8h-6.5zM4 15h6.5v5H4z",
  pause: "M9 6v12M15 6v12",
  person: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0zM4.5 20.5c1-6.5 14-6.5 15 0",
  play: "M7.5 5v14L19 12z",
  plus: "M12 5v14M5 12h14",
  retry: "M19.5 13A7.6 7.6 0 1 1 17 6.3L20 9M20 4v5h-5",
  rules: "M10 6h10M10 12h10M10 18h10M4.5 6h1M4.5 12h1M4.5 18h1",
  runs: "M3 12h4l3-7.5 4 15 3-7.5h4",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.5 15.5 20 20",
  settings:
    "M4 7h9M17 7h3M4 17h3M11 17h9M17 7a2 2 0 1 1-4 0 2 2 0 0 1 4 0zM11 17a2 2 0 1 1-4 0 2 2 0 0 1 4 0z",
  shield: "m12 3 7.5 2.8V12c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V5.8z",
  spark: "M12 3c.8 5.5 3.5 8.2 9 9-5.5.8-8.2 3.5-9 9-.8-5.5-3.5-8.2-9-9 5.5-.8 8.2-3.5 9-9z",
  spinner: "M20 12a8 8 0 1 1-8-8",
  terminal: "m5 7 5 5-5 5M12.5 17.5H19",
  trash: "M4.5 7h15M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
  undo: "M9 5 4.5 9.5 9 14M4.5 9.5H15a5 5 0 0 1 0 10h-3",
};

export function icon(name) {
  return h(
    `svg.icon.icon-${name}`,
    { viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
}
