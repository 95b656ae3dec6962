// The widget's frame. It holds only the read-only key, so nothing that a host page does to it can approve.

import { Api, path } from "../lib/api.js";
import { draw } from "../lib/dom.js";
import { follow, throttled } from "../lib/live.js";
import { applyPreferences, preferences } from "../lib/preferences.js";
import { StoredValue, widgetKey } from "../lib/storage.js";
import { Failures } from "./failures.js";
import { panelView } from "./panel.js";
import { alertOf, faceOf } from "./signals.js";

const REFRESH_MS = 20_000;
const START_MS = 700; // A run that is blocked as it starts has not fired.

const tag = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
const api = new Api(() => (!widget.tagRefused && tag.key) || widgetKey.get());
const starting = new Map();
const widget = {
  alertLevel: new StoredValue("widget-alerts"),
  connection: "live",
  attention: null,
  failures: new Failures(),
  tagRefused: false,
  /** How far connecting has come: null, "asked" or "given". */
  connecting: null,
  open: false,
  tab: "overview",
  run: null,
  search: "",
  data: null,
  redraw,
  show,
  tell,
  useKey,
};

// The policy's frame-ancestors has made sure that the parent is of an allowed origin.
function tell(message) {
  parent.postMessage(message, "*");
}

function redraw() {
  applyPreferences(tag);
  tell({ face: faceOf(widget) });
  if (widget.open) draw(document.body, panelView(widget));
}

function loadTab({ open, tab, run, search }) {
  if (!open || tab === "settings") return null;
  if (tab === "overview") return api.get("activity", { hours: 24 });
  if (tab === "rules") return api.get("widget/rules", { search });
  return api.get(run ? path`widget/runs/${run}` : "widget/runs");
}

async function refresh() {
  if (widget.connection === "live" && !document.hidden) {
    const wanted = () => [widget.open, widget.tab, widget.run, widget.search].join();
    const asked = wanted();
    // The stream reports a daemon that is away, or a key that is refused.
    const [attention, data, failed] = await Promise.all([
      api.get("attention"),
      loadTab(widget),
      api.get("widget/runs", { status: "failed" }),
    ]).catch(() => []);
    if (attention && widget.connection === "live") {
      widget.attention = attention;
      if (asked === wanted()) widget.data = data;
      for (const run of widget.failures.update(failed).reverse()) alertTo(run);
    }
  }
  redraw();
}

function show(change) {
  Object.assign(widget, "tab" in change && { data: null }, change);
  redraw();
  return refresh();
}

function alertTo(run) {
  const alert = alertOf(run, widget.alertLevel.get());
  if (alert && (alert.urgent || !widget.open)) tell({ alert });
}

function onupdate(update) {
  if (update.type === "run") {
    clearTimeout(starting.get(update.id));
    starting.delete(update.id);
    const later = () => starting.delete(update.id) && alertTo(update);
    if (update.status === "running") starting.set(update.id, setTimeout(later, START_MS));
    else alertTo(update);
  }
  refreshSoon();
}

function onstate(connection) {
  if (connection === "signed-out" && tag.key && !widget.tagRefused) {
    console.warn(
      "Reactor refuses the data-key of the widget's tag. `reactor open --widget` prints a new tag.",
    );
    widget.tagRefused = true;
    return reconnect();
  }
  widget.connection = connection;
  if (connection === "live") widget.connecting = null;
  else redraw();
}

function useKey(key) {
  widgetKey.set(key);
  Object.assign(widget, { connecting: "given", connection: "live", attention: null, data: null });
  reconnect();
}

const refreshSoon = throttled(refresh);
const reconnect = follow(api, { onupdate, onstate });

addEventListener("message", ({ source, origin, data }) => {
  if (origin === location.origin && data?.widgetKey) {
    useKey(data.widgetKey);
    source.close();
  } else if (source === parent && typeof data?.open === "boolean") {
    show({ open: data.open, ...(typeof data.run === "string" && { tab: "traces", run: data.run }) });
  }
});
addEventListener("keydown", (event) => event.key === "Escape" && tell({ close: true }));
widgetKey.watch(reconnect);
for (const memory of [...Object.values(preferences), widget.failures.seenUntil]) memory.watch(redraw);
setInterval(refreshSoon, REFRESH_MS);
