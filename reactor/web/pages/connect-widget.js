// On another site, the widget's frame has storage of its own. It opens this page to get its read-only key.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { empty } from "../parts/basics.js";
import { heading } from "../parts/heading.js";

export async function load({ api }) {
  const { key } = await api.get("widget");
  // Only a window of the daemon's own origin can receive this, whoever opened the page.
  window.opener?.postMessage({ widgetKey: key }, location.origin);
  return {};
}

export function view() {
  const advice = h("p", t("If the widget opened this page, it is connected now. You can close this window."));
  return [heading({ title: t("The widget") }), h("section.card", empty("check", t("Done"), advice))];
}
