// The files of a change, each with its lines.

import { h, once } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { exact } from "./code.js";
import { button } from "./feedback.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const SIGNS = { "+": "added", "-": "removed", " ": "same" };
const LINES_AT_ONCE = 2000;

function fileHead(file) {
  const statuses = { added: t("added"), changed: t("changed"), deleted: t("deleted"), renamed: t("renamed") };
  return [
    h("code", exact(file.old_path ? `${file.old_path} → ${file.path}` : file.path)),
    " ",
    h("span.muted", statuses[file.status]),
    file.protected && [" ", h("span.badge.warn", t("protected"))],
    file.added != null && [
      " ",
      h("span.counts", h("span.toned.good", `+${file.added}`), " ", h("span.toned.bad", `−${file.removed}`)),
    ],
  ];
}

export function fileList(files, more) {
  const entries = files.map((file) => h("li", fileHead(file)));
  return h("ul.files", entries, more > 0 && h("li.muted", t("{n} more", { n: more })));
}

/** `unfold` fetches the patch of a large file. `lacking` means that it can have none. */
export function fileDiff(file, { key, unfold, lacking }) {
  const note = (...content) => h("div.diff-note", content);
  const why = () => {
    if (lacking) return t("Its content before the change is not known, so no lines can be shown.");
    if (file.added || file.removed) return t("Part of the diff is left out.");
    return file.added == null
      ? t("It is binary or very large, so no lines are shown.")
      : t("No line has changed.");
  };
  const body =
    file.patch === null
      ? note(t("A large diff is folded."), button({ label: t("Show it") }, unfold))
      : [file.patch && patchLines(file.patch, key), !/^@@/m.test(file.patch) && note(why())];
  return h("details.diff", { key, open: true }, h("summary", fileHead(file)), body);
}

/** The `key` must change when the patch does. */
export function patchLines(patch, key) {
  return once("div.lines", key, () => someLines(parse(patch), 0));
}

function someLines(lines, start) {
  const end = start + LINES_AT_ONCE;
  const label = t("Show more of the {n} lines that are left", { n: lines.length - end });
  const more = h(
    "div.diff-note",
    button({ label }, () => more.replaceWith(...someLines(lines, end))),
  );
  return [...lines.slice(start, end).map(line), ...(end < lines.length ? [more] : [])];
}

function parse(patch) {
  let before, after;
  const numbered = (text) => {
    const hunk = HUNK.exec(text);
    const kind = before !== undefined && SIGNS[text[0]];
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    else if (!kind && text[0] !== "\\") before = undefined;
    if (!kind) return { kind: "about", text };
    const numbers = [kind !== "added" && before++, kind !== "removed" && after++];
    return { kind, numbers, sign: text[0], text: text.slice(1) };
  };
  return patch.replace(/\n$/, "").split("\n").map(numbered);
}

function line({ kind, numbers = [false, false], sign, text }) {
  return h(
    `div.line.${kind}`,
    numbers.map((number) => h("span.number", { "aria-hidden": true }, number)),
    h("span.sign", sign),
    h("span", exact(text.replace(/\r$/, "")), text.endsWith("\r") && h("span.muted", "␍")),
  );
}
