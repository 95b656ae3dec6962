// Small pieces that every page uses.

import { h } from "../lib/dom.js";
import { inFull, relative } from "../lib/format.js";
import { sourceOf, states, statuses } from "../lib/labels.js";
import { exact } from "./code.js";
import { icon } from "./icons.js";

export const badge = ([label, tone, picture]) => h(`span.badge.${tone}`, icon(picture), label);

export const statusBadge = (status) => badge(statuses()[status]);
export const stateBadge = (state) => badge(states()[state]);
export const tile = (picture, tone = "plain") => h(`span.tile.${tone}`, icon(picture));
export const sourceTile = (rule) => tile(sourceOf(rule.source)[1], rule.health.ok ? "plain" : "bad");
export const when = (time) => time && h("time", { datetime: time, title: inFull(time) }, relative(time));
export const unseen = (text) => h("span.unseen", text);

/** Only a web address becomes a link. */
export function outsideLink(text, href) {
  if (!/^https?:\/\//i.test(href ?? "")) return h("code", exact(text));
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, exact(text));
}

export function card(title, aside, ...content) {
  return h("section.card", h("header", h("h2", title), aside), content);
}

export function empty(picture, title, ...lesson) {
  return h("div.empty", tile(picture, "accent"), h("strong", title), lesson);
}

export function callout(tone, picture, ...content) {
  return h(`div.callout.${tone}`, icon(picture), h("div", content));
}

/** Pairs of a name and a value; those without a value are left out. */
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** `options` are pairs of a value and its label. */
export function select(props, options) {
  return h(
    "select",
    props,
    options.map(([value, label]) => h("option", { value }, label)),
  );
}

export function segments(label, options, chosen, choose) {
  const segment = ([value, text]) =>
    h("button", { type: "button", "aria-pressed": value === chosen, onclick: () => choose(value) }, text);
  return h("div.segments", { role: "group", "aria-label": label }, options.map(segment));
}

export function searchBox(label, value, search) {
  const oninput = (event) => search(event.target.value);
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
  return h("div.search", icon("search"), input);
}

/** A line of a list. With an `href`, all of it is the link. */
export function row({ key, href, target, lead, title, detail, end }) {
  const text = h("div.grow", h("strong", title), detail && h("span.muted.clamp", detail));
  return h("li", { key }, h(href ? "a.row" : "div.row", { href, target }, lead, text, end));
}
