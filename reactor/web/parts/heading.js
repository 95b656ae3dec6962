// The top of a page: the way back, its title, and what can be done there.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

export function heading({ title, badge, lede, back, buttons }) {
  return h(
    "header.heading",
    back && h("a.back", { href: back[1] }, icon("back"), back[0]),
    h("div.grow", h("div.title", h("h1", { tabindex: -1 }, title), badge), lede && h("p.muted", lede)),
    h("div.buttons", buttons),
  );
}

export function linkButton(label, href, picture, look) {
  return h("a.button", { href, class: look }, picture && icon(picture), label);
}
