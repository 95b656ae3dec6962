// On another site, the widget's frame has storage of its own. It opens this page to get its read-only key.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { empty } from "../parts/basics.js";
import { heading } from "../parts/heading.js";

export async function load({ api }) {
  const { widget_key: key } = await api.get("browser-session");
  // Only a window of the daemon's own origin can receive this, whoever opened the page. It then closes this one.
  window.opener?.postMessage({ widgetKey: key }, location.origin);
  return { key };
}

export function view({ data: { key } }) {
  const onfocus = (event) => event.target.select();
  const content = empty(
    "link",
    t("One more step"),
    h("p", t("This window cannot reach the widget. Copy this key, and paste it into the widget's panel.")),
    h("input.mono", { value: key, readonly: true, onfocus, "aria-label": t("The widget's key") }),
    h("p", t("It can only read, and it ends when you sign out.")),
  );
  return [heading({ title: t("Connect the widget") }), h("section.card", content)];
}
