// What a run is doing right now: its commands with their output so far, or else the step that is open.

import { h } from "../lib/dom.js";
import { between, span } from "../lib/format.js";
import { steps } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { card, statusBadge } from "./basics.js";
import { exact } from "./code.js";

export const isAtWork = (run) => ["running", "verifying"].includes(run.status);

export function runningCard(run) {
  const open = run.trace.filter((step) => step.data.running);
  const entries = run.running_commands.length ? run.running_commands.map(command) : open.map(step);
  return card(
    t("Running now"),
    null,
    h("div.padded.stack.running", entries.length ? entries : h("div", statusBadge(run.status))),
  );
}

const head = (label, text, elapsed) =>
  h("div.step-head", h("strong", label), h("code", exact(text)), h("span.chip", elapsed));

const step = ({ kind, text, time }) => head(steps()[kind][0], text, between(time, Date.now()));

function command({ number, command: text, elapsed, stdout, stderr }) {
  return h(
    "div",
    { key: number },
    head(t("Command"), text, span(elapsed)),
    output(t("Output so far"), stdout),
    output(t("Error output so far"), stderr),
    !stdout.text && !stderr.text && h("p.muted", t("It has printed nothing yet.")),
  );
}

function output(label, { text, cut }) {
  return (
    text &&
    h(
      "div.named",
      h("span.label", label, cut && ` · ${t("only its end is shown")}`),
      h("pre.code.tail", h("span", exact(text.trimEnd()))),
    )
  );
}
