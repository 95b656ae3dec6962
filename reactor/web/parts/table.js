// A table whose rows become small cards on a phone, and the links to its other pages.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { linkButton } from "./heading.js";

export const PAGE_SIZE = 50;

/** `columns` maps each cell's class to its heading and a function of the item. */
export function table(kind, items, keyOf, columns) {
  const each = (make) => Object.entries(columns).map(([name, [title, cell]]) => make(name, title, cell));
  const line = (item) =>
    h(
      "tr",
      { key: keyOf(item) },
      each((name, _, cell) => h(`td.${name}`, cell(item))),
    );
  return h(
    `table.${kind}`,
    h(
      "thead",
      h(
        "tr",
        each((name, title) => h(`th.${name}`, { scope: "col" }, title)),
      ),
    ),
    h("tbody", items.map(line)),
  );
}

/** Each link is a label and an address, or false. */
export function pager(...links) {
  const shown = links.filter(Boolean).map(([label, href]) => linkButton(label, href));
  return shown.length > 0 && h("nav.pager.buttons", { "aria-label": t("Pages") }, shown);
}
