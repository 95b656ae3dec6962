// The widget's frame. It holds only the read-only key, so nothing that a host page does to it can approve.

import { Api, path } from "../lib/api.js";
import { draw } from "../lib/dom.js";
import { follow, throttled } from "../lib/live.js";
import { applyPreferences, preferences } from "../lib/preferences.js";
import { StoredValue, widgetKey } from "../lib/storage.js";
import { panelView } from "./panel.js";
import { alertOf, faceOf } from "./signals.js";

const REFRESH_MS = 20_000;

const tag = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
const api = new Api(() => tag.key ?? widgetKey.get());
const widget = {
  alertLevel: new StoredValue("widget-alerts"),
  connection: "live",
  attention: null,
  open: false,
  tab: "overview",
  run: null,
  search: "",
  data: null,
  redraw,
  show,
  tell,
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
    const loaded = await Promise.all([api.get("attention"), loadTab(widget)]).catch(() => null);
    if (loaded && asked === wanted()) [widget.attention, widget.data] = loaded;
  }
  redraw();
}

function show(change) {
  Object.assign(widget, "tab" in change && { data: null }, change);
  redraw();
  return refresh();
}

const refreshSoon = throttled(refresh);
const reconnect = follow(api, {
  onupdate(notice) {
    const alert = alertOf(notice, widget.alertLevel.get());
    if (alert && !widget.open) tell({ alert });
    refreshSoon();
  },
  onstate(connection) {
    widget.connection = connection;
    if (connection !== "live") redraw();
  },
});

addEventListener("message", ({ source, origin, data }) => {
  if (origin === location.origin && data?.widgetKey) {
    widgetKey.set(data.widgetKey);
    source.close();
    reconnect();
  } else if (source === parent && typeof data?.open === "boolean") {
    show({ open: data.open, ...(typeof data.run === "string" && { tab: "traces", run: data.run }) });
  }
});
addEventListener("keydown", (event) => event.key === "Escape" && tell({ close: true }));
widgetKey.watch(reconnect);
for (const memory of Object.values(preferences)) memory.watch(redraw);
setInterval(refreshSoon, REFRESH_MS);
