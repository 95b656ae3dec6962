// The schedules that come next.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, date, inFull, relative, yearOf } from "../lib/format.js";
import { t } from "../lib/language.js";
import { row } from "./basics.js";

export function dueList(due, { base = "", target } = {}) {
  if (!due.length) return h("p.muted.padded", t("Nothing is scheduled. Rules with a schedule show up here."));
  const line = ({ rule, at, description }) =>
    row({
      key: rule,
      href: base + path`#/rules/${rule}`,
      target,
      lead: h(
        "time.slot",
        { datetime: at, title: inFull(at) },
        h("b", clock(at)),
        date(at, { year: yearOf(at), month: "short", day: "numeric" }),
      ),
      title: rule,
      detail: description,
      end: h("span.muted.aside", relative(at)),
    });
  return h("ul.rows", due.map(line));
}
