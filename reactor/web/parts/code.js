// Text from outside, shown exactly: characters that are invisible, or that reorder others, are spelt out.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";

const HIDDEN = /((?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const FIRST_LINES = 2;
const LAST_LINES = 8;

const spelt = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

export function exact(text) {
  return text.split(HIDDEN).map((part, index) => (index % 2 ? h("mark", spelt(part)) : part));
}

/** Text as it is, and other values as JSON. Unless it must be seen `whole`, a long one scrolls. */
export function code(value, { whole = false } = {}) {
  const text = typeof value === "string" ? value.replace(/\n$/, "") : JSON.stringify(value, null, 2);
  return h("pre.code", { class: whole && "whole" }, exact(text));
}

/** The middle of many lines is folded, since a command's error stands at the start or the end. */
export function longText(text) {
  const lines = text.trimEnd().split(/\r?\n/);
  const part = (...range) => h("p.step-text", exact(lines.slice(...range).join("\n")));
  const hidden = lines.length - FIRST_LINES - LAST_LINES;
  if (hidden < LAST_LINES) return part(0);
  const middle = folded(t("More lines"), part(FIRST_LINES, -LAST_LINES));
  return h("div", part(0, FIRST_LINES), middle, part(-LAST_LINES));
}

/** For one line of a list: the start of a text, and its last line. */
export function gist(text) {
  const [first, ...rest] = text.trim().split("\n");
  return [first, ...rest.slice(-1)].map((line) => line.slice(0, 200)).join(rest.length > 1 ? " … " : " ");
}

export function folded(summary, ...content) {
  return h("details", h("summary", summary), content);
}

export function namedValues(values, options) {
  const filled = Object.entries(values).filter(([, value]) => !isBlank(value));
  return filled.map(([name, value]) => {
    const label = h("span.label", name);
    const brief = typeof value !== "object" && !/^.{61}|\n/.test(value);
    return brief
      ? h("div.named.brief", label, h("code", exact(String(value))))
      : h("div.named", label, code(value, options));
  });
}

export function isBlank(value) {
  return value == null || value === "" || (typeof value === "object" && !Object.keys(value).length);
}
