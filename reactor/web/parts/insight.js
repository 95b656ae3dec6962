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

function finding(ok, text, topic) {
  const [tone, picture, word] = ok
    ? ["good", "check", t("Yes")]
    : ok === false
      ? ["bad", "cross", t("No")]
      : ["plain", "minus"];
  return h(
    `li.${tone}`,
    icon(picture),
    topic && h("span.topic", topic),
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
    "last run": t("Last run"),
  };
  return [
    h("p.answer", answer),
    fix && callout("accent", "spark", fix),
    findings(evidence.map((each) => [each.ok, each.text, topics[each.topic] ?? each.topic])),
  ];
}

export function dryRun({ fires, clears, note, conditions, work, event }) {
  return [
    callout(
      fires ? "good" : "plain",
      fires ? "check" : "minus",
      h("strong", fires ? t("It would fire") : t("It would not fire")),
      h("p", clears ? t("The match would end, so on_clear would run.") : note),
    ),
    findings(conditions.map((each) => [each.result, each.text])),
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
    times.length > 0 && folded(t("When it would have fired"), h("ul.times", times)),
  ];
}
