// The answers of explain, a dry run and a backtest.

import { h } from "../lib/dom.js";
import { amount, dayAndClock, relative } from "../lib/format.js";
import { reasons } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { callout, facts, unseen } from "./basics.js";
import { exact, folded } from "./code.js";
import { icon } from "./icons.js";
import { eventValues } from "./timeline.js";
import { workList } from "./work.js";

const TIMES_SHOWN = 20;

function finding(ok, text, topic, depth = 0) {
  const [tone, picture, word] = ok
    ? ["good", "check", t("Yes")]
    : ok === false
      ? ["bad", "cross", t("No")]
      : ["plain", "minus"];
  return h(
    `li.${tone}`,
    { vars: { depth } },
    topic && h("span.topic", depth ? "" : topic),
    icon(picture),
    word && unseen(word),
    h("span", exact(text)),
  );
}

const findings = (pairs) =>
  pairs.length > 0 &&
  h(
    "ul.findings",
    pairs.map((pair) => finding(...pair)),
  );

export function explanation({ answer, fix, evidence }) {
  const topics = {
    state: t("State"),
    edit: t("Edit"),
    source: t("Source"),
    missed: t("Missed"),
    event: t("Event"),
    condition: t("Condition"),
    pattern: t("Pattern"),
    guards: t("Guards"),
    pages: t("Pages"),
    work: t("Work"),
    "last run": t("Last run"),
  };
  return [
    h("p.answer", answer),
    fix && callout("accent", "spark", fix),
    findings(evidence.map((each) => [each.ok, each.text, topics[each.topic] ?? each.topic, each.depth])),
  ];
}

export function dryRun({ fires, answer, outline, work, event }) {
  const why = answer.replace(/^It would (fire\.|not fire: )/, ""); // The heading says that much.
  return [
    callout(
      fires ? "good" : "plain",
      fires ? "check" : "minus",
      h("strong", fires ? t("It would fire") : t("It would not fire")),
      why && h("p", why[0].toUpperCase() + why.slice(1)),
    ),
    findings(outline.map((each) => [each.ok, each.text, null, each.depth])),
    work.length > 0 && workList(work),
    event && folded(t("The event, {when}", { when: relative(event.time) }), eventValues(event)),
  ];
}

export function backtest([result]) {
  const blocked = Object.entries(result.blocked_by).map(
    ([reason, n]) => `${reasons()[reason] ?? reason} ${amount(n)}`,
  );
  const times = result.fired.slice(-TIMES_SHOWN).map(({ time }) => h("li", dayAndClock(time)));
  return [
    h("p.answer", result.answer),
    facts(
      [t("Events"), amount(result.events)],
      [t("Runs"), amount(result.runs)],
      [t("Runs of the live rule"), result.live && amount(result.live.runs)],
      [t("Blocked"), blocked.join(", ")],
      [t("Tokens"), result.tokens && result.spend.text],
    ),
    findings(result.notes.map((note) => [null, note])),
    times.length > 0 &&
      folded(
        t("When it would have fired"),
        h("ul.times", times),
        result.runs > times.length &&
          h("p.muted", t("Only {n} of the {all} times are shown.", { n: times.length, all: result.runs })),
      ),
  ];
}
