// The part of the widget that runs in the host page: the clock, the alerts and the panel's box.
// All data stays in the panel's frame, which is of the daemon's origin and tells this part only what to show.

import { draw, h } from "../lib/dom.js";
import { StoredValue } from "../lib/storage.js";
import { icon } from "../parts/icons.js";
import { clockFace } from "./clock.js";
import { draggable } from "./handles.js";
import { USUAL, clockBox, inward, panelBox, roomFor, snapped, validPlace } from "./placement.js";

const TAG = "reactor-widget";
const ALERT_MS = 6000;
const ALERTS_SHOWN = 3;
const KEY_STEP = 8;

export async function mount(daemon, options) {
  if (!document.body) await new Promise((ready) => addEventListener("DOMContentLoaded", ready));
  if (!document.querySelector(TAG)) new Shell(daemon, options);
}

class Shell {
  #memory = new StoredValue("widget-place");
  #place = validPlace(this.#memory.get());
  #alerts = new Map();
  #open = false;

  constructor(daemon, { key = "", lang = "", theme = "" }) {
    this.daemon = daemon;
    const source = `${daemon}/web/widget/frame.html#${new URLSearchParams({ key, lang, theme })}`;
    this.frame = h("iframe", { src: source, title: "Reactor" });
    this.clock = h("button.clock", { type: "button", onclick: () => this.#show(!this.#open) });
    this.grip = h("button.grip", { type: "button" });
    this.corner = h("button.corner", { type: "button" });
    this.dock = h("div.dock", this.clock, this.grip);
    this.panel = h("div.panel", this.frame, this.corner);
    this.alerts = h("div.alerts", { role: "status" });
    this.layer = h("div.layer", { popover: "manual" }, this.dock, this.panel, this.alerts);
    this.host = document.createElement(TAG);
    const sheets = ["styles/colours.css", "widget/shell.css"].map((name) =>
      h("link", { rel: "stylesheet", href: `${daemon}/web/${name}` }),
    );
    this.styled = Promise.all(sheets.map((sheet) => new Promise((loaded) => (sheet.onload = loaded))));
    this.host.attachShadow({ mode: "open" }).append(...sheets, this.layer);
    this.#attach();
    this.#listen();
  }

  /** Beside the body, which many pages replace. If a page replaces more than that, the widget comes back. */
  #attach() {
    let { body } = document;
    const observer = new MutationObserver(() => {
      const replaced = body !== document.body;
      body = document.body;
      if (!replaced || this.host.isConnected) return;
      observer.disconnect();
      if (!document.querySelector(TAG)) this.#attach();
    });
    document.documentElement.append(this.host);
    for (const node of [document, document.documentElement]) observer.observe(node, { childList: true });
    this.#open = false;
    this.#show(false);
  }

  get #view() {
    // The layer is fixed to the viewport, so it leaves out the page's scroll bars.
    return { width: this.layer.clientWidth, height: this.layer.clientHeight };
  }

  #listen() {
    new ResizeObserver(() => this.#lay(this.#place)).observe(this.layer);
    this.layer.addEventListener("keydown", (event) => event.key === "Escape" && this.#show(false));
    addEventListener("message", ({ source, origin, data }) => {
      if (source !== this.frame.contentWindow || origin !== this.daemon) return;
      if (data.face) this.#drawFace(data.face);
      if (data.alert) this.#alert(data.alert);
      if (data.reset) this.#keep(USUAL);
      if (data.close) this.#show(false);
    });

    const moved = (from, x, y) => {
      const room = roomFor(from, this.#view);
      return { ...from, x: from.x + x / room.x, y: from.y + y / room.y };
    };
    const grown = (from, x, y) => ({
      ...from,
      size: from.size + (x * inward(from).x + y * inward(from).y) / 2,
    });
    const widened = (from, x, y) => {
      const { width, height } = panelBox(from, this.#view);
      return { ...from, width: width + x * inward(from).x, height: height + y * inward(from).y };
    };
    // An arrow key moves the clock by half of the window: from a corner to the middle of an edge, and on.
    const hop = (x, y) => {
      const next = (at, by) => (by ? Math.round(at * 2 + by) / 2 : at);
      const [nextX, nextY] = [next(this.#place.x, x), next(this.#place.y, y)];
      const afloat = nextX % 1 && nextY % 1;
      this.#keep({ ...this.#place, x: nextX + (afloat ? x / 2 : 0), y: nextY + (afloat ? y / 2 : 0) });
    };
    this.#handle(this.clock, moved, hop);
    this.#handle(this.grip, grown);
    this.#handle(this.corner, widened);
  }

  #handle(element, change, step = (x, y) => this.#keep(change(this.#place, x * KEY_STEP, y * KEY_STEP))) {
    const begin = () => {
      const from = this.#place;
      return (x, y) => {
        this.layer.classList.add("dragging");
        this.#lay(validPlace(change(from, x, y)));
      };
    };
    draggable(element, { begin, step, end: () => this.#keep(this.#place) });
  }

  #keep(place) {
    this.layer.classList.remove("dragging");
    this.layer.classList.add("settling");
    this.#lay(snapped(validPlace(place), this.#view));
    this.#memory.set(this.#place);
  }

  #lay(place) {
    this.#place = place;
    const panel = panelBox(place, this.#view);
    for (const [element, box] of [
      [this.dock, clockBox(place, this.#view)],
      [this.panel, panel],
      [this.alerts, panel],
    ]) {
      for (const [name, pixels] of Object.entries(box)) element.style[name] = `${pixels}px`;
    }
    this.layer.classList.toggle("left", inward(place).x > 0);
    this.layer.classList.toggle("top", inward(place).y > 0);
  }

  #show(open, run) {
    const closing = this.#open && !open;
    this.#open = open;
    this.layer.classList.toggle("open", open);
    this.panel.inert = !open;
    this.clock.ariaExpanded = String(open);
    if (open || closing) this.frame.contentWindow.postMessage({ open, run }, this.daemon);
    if (open) this.frame.focus();
    if (closing) this.clock.focus();
  }

  async #drawFace(face) {
    await this.styled;
    // In the top layer, no transform or filter of the page can move or tint it.
    if (this.host.isConnected) this.layer.togglePopover(true);
    this.layer.lang = face.lang;
    this.layer.dataset.theme = face.theme;
    this.clock.classList.toggle("idle", face.idle);
    this.clock.title = this.clock.ariaLabel = face.label;
    this.grip.title = this.grip.ariaLabel = face.resizeClock;
    this.corner.title = this.corner.ariaLabel = face.resizePanel;
    draw(this.clock, clockFace(face));
  }

  /** A rule has one alert at a time, and a plain one never pushes out one that matters more. */
  #alert(alert) {
    const held = this.#alerts.get(alert.rule);
    if (held?.urgent && !alert.urgent && held.run !== alert.run) return;
    this.#alerts.set(alert.rule, alert);
    if (this.#alerts.size > ALERTS_SHOWN) {
      const all = [...this.#alerts.values()];
      this.#alerts.delete((all.find((each) => !each.urgent) ?? all[0]).rule);
    }
    this.#drawAlerts();
    setTimeout(
      () => {
        if (this.#alerts.get(alert.rule) === alert) this.#alerts.delete(alert.rule);
        this.#drawAlerts();
      },
      alert.urgent ? 2 * ALERT_MS : ALERT_MS,
    );
  }

  #drawAlerts() {
    const shown = ({ rule, run, text, tone, picture }) =>
      h(
        `button.alert.${tone}`,
        { key: rule, type: "button", onclick: () => this.#show(true, run) },
        icon(picture),
        h("span", h("b", rule), text),
      );
    draw(this.alerts, [...this.#alerts.values()].map(shown));
  }
}
