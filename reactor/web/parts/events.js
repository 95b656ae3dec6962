// The event of a run, or all events of its batch.

import { h, once } from "../lib/dom.js";
import { inFull } from "../lib/format.js";
import { t } from "../lib/language.js";
import { code, folded } from "./code.js";

const eventsOf = (run) => [...run.earlier_events, run.event].filter(Boolean);

export const eventsTitle = (run) =>
  t("For this event|For these {n} events", { n: eventsOf(run).length || 1 });

export function eventList(run) {
  const events = eventsOf(run);
  if (!events.length) return h("p.muted", t("The event is no longer in the history."));
  const entry = ({ id, time, payload, meta }) =>
    h("li", h("span.label", `${id} · ${inFull(time)}`), code(payload), folded(t("Its meta"), code(meta)));
  return once("ol.events", `${events.length} ${events.at(-1).id}`, () => events.map(entry));
}
