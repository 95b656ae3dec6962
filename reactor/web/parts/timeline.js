// A run's trace, step by step.

import { h } from "../lib/dom.js";
import { amount, between, inFull, span } from "../lib/format.js";
import { steps } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { tile, unseen } from "./basics.js";
import { exact, folded, isBlank, namedValues } from "./code.js";
import { fileList } from "./review.js";

const SHOWN_IN_LINE = ["tokens", "input_tokens", "output_tokens", "elapsed", "position", "tool", "event"];
const AGENT_STEPS = ["model", "tool"];

export function timeline(trace, event) {
  return h(
    "ol.timeline",
    trace.map((step) => entry(step, trace[0].time, event)),
  );
}

function entry({ kind, text, ok, time, data }, start, event) {
  const [label, picture] = steps()[kind];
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
    tile(ok === false ? "cross" : picture, tone),
    h(
      "div.grow",
      h(
        "div.step-head",
        h("strong", label),
        ok === false && unseen(t("Failed")),
        data.tokens > 0 && h("span.chip", { title: split }, t("{n} tokens", { n: amount(data.tokens) })),
        data.elapsed >= 0.001 && h("span.chip", span(data.elapsed)),
        h("time.muted", { datetime: time, title: inFull(time) }, `+${between(start, time)}`),
      ),
      h("p.step-text", exact(text)),
      kind === "event" ? event && eventDetails(event) : details(kind, data),
    ),
  );
}

function details(kind, data) {
  if (kind === "change" && Array.isArray(data.files)) {
    return folded(t("Details"), fileList(data.files, data.more_files), namedValues({ commits: data.commits }));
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
