// What the frame tells the host page's part to show: the clock's face, and alerts.

import { clock, date, dayAndClock } from "../lib/format.js";
import { t } from "../lib/language.js";
import { needsCount } from "../parts/needs.js";

const DAY_MS = 86_400_000;

export function faceOf({ connection, attention, failures }) {
  const known = connection === "live" ? attention : null;
  const next = known?.due[0];
  const waiting = known ? needsCount(known) : 0;
  const failed = known ? failures.unseen.length : 0;
  const words = [
    "Reactor",
    connection === "away" && t("The daemon does not answer."),
    connection === "signed-out" && t("Not connected"),
    waiting > 0 && t("{n} needs you|{n} need you", { n: waiting }),
    failed > 0 && t("{n} new failure|{n} new failures", { n: failed }),
    next && t("Next: {when}", { when: dayAndClock(next.at) }),
  ];
  const soon = next && new Date(next.at) - Date.now() < DAY_MS;
  return {
    lang: document.documentElement.lang,
    theme: document.documentElement.dataset.theme,
    idle: connection !== "live",
    due: next?.at,
    dueText: next && (soon ? clock(next.at) : date(next.at, { month: "short", day: "numeric" })),
    waiting,
    failed: failed > 0,
    label: words.filter(Boolean).join(" · "),
    resizeClock: t("Resize the clock"),
    resizePanel: t("Resize the panel"),
  };
}

/** `level` is null for all alerts, "urgent" or "none". */
export function alertOf({ id, rule, status, attempts, retrying }, level) {
  const kinds = {
    queued: retrying && [t("Failed, and is retrying"), "warn", "retry", true],
    running:
      attempts > 1 ? [t("Is trying again"), "warn", "retry", true] : [t("Fired"), "accent", "bolt", false],
    blocked: attempts > 0 && [t("Blocked"), "warn", "ban", true],
    succeeded: [t("Fired and succeeded"), "good", "check", false],
    failed: [t("Failed"), "bad", "cross", true],
    "awaiting-approval": [t("Waits for your approval"), "warn", "shield", true],
  };
  if (!kinds[status]) return null;
  const [text, tone, picture, urgent] = kinds[status];
  return level === "none" || (level === "urgent" && !urgent)
    ? null
    : { rule, run: id, text, tone, picture, urgent };
}
