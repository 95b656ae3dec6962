// All that a run's agent was told, said and did.

import { h, once } from "../lib/dom.js";
import { inFull } from "../lib/format.js";
import { t } from "../lib/language.js";
import { tile } from "./basics.js";
import { code, exact, folded, longText, namedValues } from "./code.js";

export function transcript(entries) {
  if (!entries.length) return h("p.muted", t("No messages are recorded for this run."));
  return h(
    "ol.timeline.transcript",
    entries.map((entry, index) => once("li", index, () => message(entry))),
  );
}

function message(entry) {
  const [label, picture, tone] = {
    instructions: [t("Instructions"), "rules", "plain"],
    prompt: [t("Prompt"), "person", "plain"],
    reply: [t("The agent"), "spark", "accent"],
    result: [t("Result"), "terminal", "plain"],
  }[entry.kind];
  const failed = entry.ok === false;
  return [
    failed ? tile("cross", "bad") : tile(picture, tone),
    h(
      "div.grow",
      h(
        "div.step-head",
        h("strong", label),
        entry.tool && h("code", exact(entry.tool)),
        h("time.muted", { datetime: entry.time }, inFull(entry.time)),
      ),
      content(entry),
    ),
  ];
}

function content({ kind, text, thinking, calls = [] }) {
  if (kind === "instructions") return folded(t("Details"), code(text));
  if (kind === "result") return text && code(text);
  const call = ({ tool, arguments: given }) =>
    h("div.call", h("code", exact(tool)), given?.constructor === Object ? namedValues(given) : code(given));
  return [
    thinking && folded(t("Its thinking"), code(thinking)),
    text && (kind === "prompt" ? longText(text) : h("p.step-text", exact(text))),
    calls.map(call),
  ];
}
