// What to say of a run that was just started, retried or approved. A guard may have stopped it.

import { t } from "../lib/language.js";

/** The text and the tone of a toast. */
export function runNews(run) {
  const { id, status, waits_for: why } = run;
  if (run.runs?.length > 1) return [t("Made {n} runs, one for each item", { n: run.runs.length }), "good"];
  if (status === "blocked") return [t("{id} was blocked: {why}", { id, why: run.message }), "bad"];
  if (status === "failed") return [t("{id} failed", run), "bad"];
  if (status === "awaiting-approval") return [t("{id} waits for your approval", run), "warn"];
  if (status === "queued") return [t("{id} is queued: {why}", { id, why: why ?? run.message }), "warn"];
  return [t("Started {id}", run), "good"];
}

export function retriedNews({ retried, not_retried: causes }) {
  const left = causes.map(({ count, why }) => t("{n} not retried: {why}", { n: count, why }));
  const done = retried.length
    ? t("Retrying {n} run.|Retrying {n} runs.", { n: retried.length })
    : t("No run was retried.");
  return [[done, ...left].join(" "), left.length || !retried.length ? "warn" : "good"];
}
