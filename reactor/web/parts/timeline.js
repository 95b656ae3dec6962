// A run's trace, step by step.

import { h } from "../lib/dom.js";
import { amount, between, inFull, span } from "../lib/format.js";
import { steps } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { tile, unseen } from "./basics.js";
import { folded, gist, isBlank, longText, namedValues } from "./code.js";
import { fileList } from "./diff.js";

const SHOWN_IN_LINE = [
  "tokens",
  "input_tokens",
  "output_tokens",
  "elapsed",
  "position",
  "tool",
  "event",
  "running",
];
const AGENT_STEPS = ["model", "tool"];

export function timeline(trace, event) {
  return h(
    "ol.timeline",
    trace.map((step) => entry(step, trace[0].time, event)),
  );
}

function entry({ kind, text, ok, time, data }, start, event) {
  const [label, picture] = steps()[kind];
  const skipped = kind === "action" && ok === null && /^[^:]+: skipped, /.test(text);
  const item = /^item (\d+) of (\d+): /.exec(text);
  const tone =
    ok === false
      ? "bad"
      : AGENT_STEPS.includes(kind)
        ? "accent"
        : ok
          ? "good"
          : kind === "retry"
            ? "warn"
            : "plain";
  const split =
    data.input_tokens !== undefined && t("{a} in, {b} out", { a: data.input_tokens, b: data.output_tokens });
  return h(
    `li.step-${kind}`,
    { vars: { depth: (kind === "condition" && data.depth) || 0 } },
    tile(ok === false ? "cross" : skipped ? "minus" : data.running ? "clock" : picture, tone),
    h(
      "div.grow",
      h(
        "div.step-head",
        h("strong", item ? t("Item {a} of {b}", { a: item[1], b: item[2] }) : label),
        skipped && h("span.chip", t("Skipped")),
        ok === false && unseen(t("Failed")),
        data.tokens > 0 && h("span.chip", { title: split }, t("{n} tokens", { n: amount(data.tokens) })),
        data.elapsed >= 0.001 && h("span.chip", span(data.elapsed)),
        h("time.muted", { datetime: time, title: inFull(time) }, `+${between(start, time)}`),
      ),
      longText(item ? text.slice(item[0].length) : headline(text, data)),
      kind === "event" ? event && eventDetails(event) : details(kind, data),
    ),
  );
}

// A step's text may be the start of long output, squeezed into one line.
function headline(text, { output }) {
  const [subject] = text.split(": ");
  const squeezed = typeof output === "string" && `${subject}: ${output.trim().split(/\s+/).join(" ")}`;
  return text.endsWith("…") && squeezed && squeezed.startsWith(text.slice(0, 60))
    ? `${subject}: ${gist(output)}`
    : text;
}

function details(kind, data) {
  if (kind === "change" && Array.isArray(data.files)) {
    return folded(
      t("Details"),
      fileList(data.files, data.more_files),
      namedValues({ commits: data.commits }),
    );
  }
  const entries = Object.entries(data).filter(
    ([name, value]) => !SHOWN_IN_LINE.includes(name) && !isBlank(value),
  );
  const { actual, previous, expected } = data;
  const values = kind === "condition" ? { actual, previous, expected } : Object.fromEntries(entries);
  return !Object.values(values).every(isBlank) && folded(t("Details"), namedValues(values));
}

export const eventValues = ({ payload, meta }) => namedValues({ payload, meta });
const eventDetails = (event) => folded(t("Show the event"), eventValues(event));
