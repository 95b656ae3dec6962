// What the widget's panel shows. Whatever would change something is a link into the task centre.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { causeOf, sourceOf } from "../lib/labels.js";
import { t } from "../lib/language.js";
import {
  empty,
  row,
  searchBox,
  segments,
  sourceTile,
  stateBadge,
  statusBadge,
  when,
} from "../parts/basics.js";
import { slotsOf, total, totalRuns } from "../parts/chart.js";
import { preferenceChoices, setting } from "../parts/choices.js";
import { dueList } from "../parts/due.js";
import { button } from "../parts/feedback.js";
import { icon } from "../parts/icons.js";
import { needsList } from "../parts/needs.js";
import { timeline } from "../parts/timeline.js";

const FAILURES_SHOWN = 3;
const OUTSIDE = { base: "/", target: "_blank" };

const outward = (label, href) => h("a.outward", { href, target: "_blank" }, label, icon("leave"));

export function panelView(widget) {
  const tabs = [
    ["overview", t("Overview")],
    ["rules", t("Rules")],
    ["traces", t("Traces")],
    ["settings", t("Settings")],
  ];
  return [
    h(
      "header",
      h("h1.brand", h("img", { src: "/web/logo.svg", alt: "" }), "Reactor"),
      outward(t("Task centre"), "/"),
      button({ label: t("Close"), name: t("Close"), picture: "cross" }, () => widget.tell({ close: true })),
    ),
    h(
      "nav",
      segments(t("Sections"), tabs, widget.tab, (tab) => widget.show({ tab, run: null })),
    ),
    h("main", { key: `${widget.tab} ${widget.run}` }, content(widget)),
  ];
}

function content(widget) {
  if (widget.tab === "settings") return settings(widget);
  if (widget.connection === "signed-out") return connect(widget);
  if (widget.connection === "away") {
    return empty(
      "alert",
      t("The daemon does not answer."),
      h("p", t("The widget reconnects by itself once you run:")),
      h("code", "reactor serve"),
    );
  }
  return widget.data && { overview, rules, traces: widget.run ? trace : runs }[widget.tab](widget);
}

function connect(widget) {
  const start = () => {
    open("/#/connect-widget", "_blank", "popup,width=560,height=620");
    widget.show({ connecting: "asked" });
  };
  const label = t("If a window shows a key, paste it here");
  const oninput = ({ target }) => target.value.trim() && widget.useKey(target.value.trim());
  return empty(
    "clock",
    t("Connect the widget"),
    widget.tagRefused && h("p.toned.bad", t("The data-key in this page's tag is no longer valid.")),
    h("p", t("Sign this browser in, and then connect. The widget gets a key that can only read.")),
    h("code", "reactor open"),
    button({ label: t("Connect"), look: "primary" }, start),
    widget.connecting &&
      h("input", { placeholder: label, "aria-label": label, autocomplete: "off", oninput }),
    widget.connecting === "given" && h("p.toned.bad", { role: "alert" }, t("The daemon refuses that key.")),
  );
}

function newFailures(widget) {
  const { unseen } = widget.failures;
  const markSeen = () => {
    widget.failures.markSeen();
    widget.redraw();
  };
  const more = unseen.length - FAILURES_SHOWN;
  return h(
    "section",
    unseen.length > 0 && [
      h(
        "div.setting.new",
        h("h2", t("New failures")),
        button({ label: t("Mark as seen"), look: "quiet" }, markSeen),
      ),
      runList(widget, unseen.slice(0, FAILURES_SHOWN)),
      more > 0 && h("p.new", outward(t("All failed runs"), "/#/runs?status=failed")),
    ],
  );
}

function overview(widget) {
  const { attention, data } = widget;
  const slots = slotsOf(data, 1);
  const figure = (label, number) => h("div", h("span.figure", amount(number)), h("span.label", label));
  return [
    h(
      "div.figures",
      figure(t("Runs in 24 h"), totalRuns(slots)),
      figure(t("Failed"), total(slots, "failed")),
      figure(t("Tokens"), total(slots, "tokens")),
    ),
    newFailures(widget),
    h("h2", t("Needs you")),
    needsList(attention, OUTSIDE),
    h("h2", t("Due next")),
    dueList(attention.due, OUTSIDE),
  ];
}

function rules(widget) {
  const line = (rule) =>
    row({
      key: rule.name,
      href: path`/#/rules/${rule.name}`,
      target: "_blank",
      lead: sourceTile(rule),
      title: rule.name,
      detail: rule.description || sourceOf(rule.source)[0],
      end: stateBadge(rule.state),
    });
  return [
    searchBox(t("Search names and descriptions"), widget.search, (search) => widget.show({ search })),
    widget.data.length
      ? h("ul.rows", widget.data.map(line))
      : empty("rules", t("No rule matches"), outward(t("New rule"), "/#/new")),
  ];
}

function runs(widget) {
  return widget.data.length ? runList(widget, widget.data) : empty("runs", t("No runs yet"));
}

function runList(widget, listed) {
  const line = (run) =>
    h(
      "li",
      { key: run.id },
      h(
        "button.row",
        { onclick: () => widget.show({ tab: "traces", run: run.id }) },
        h(
          "span.grow",
          h("strong", run.rule),
          h("span.muted.clamp", run.id, " · ", when(run.created_at), causeOf(run) && ` · ${causeOf(run)}`),
        ),
        statusBadge(run.status),
      ),
    );
  return h("ul.rows", listed.map(line));
}

function trace(widget) {
  const back = button({ label: widget.run, picture: "back", look: "quiet" }, () =>
    widget.show({ tab: "traces", run: null }),
  );
  return [
    h("div.setting.above", back, outward(t("Open in the task centre"), path`/#/runs/${widget.run}`)),
    h("div.padded", timeline(widget.data)),
  ];
}

function settings({ alertLevel, redraw, tell }) {
  const levels = [
    [null, t("All")],
    ["urgent", t("Urgent")],
    ["none", t("None")],
  ];
  const choose = (level) => {
    alertLevel.set(level);
    redraw();
  };
  return h(
    "div.padded.stack",
    preferenceChoices(redraw),
    setting(t("Alerts"), segments(t("Alerts"), levels, alertLevel.get(), choose)),
    setting(
      t("Place and size"),
      button({ label: t("Reset") }, () => tell({ reset: true })),
    ),
    h("p.muted", t("Drag the clock to any edge, or its small handle to resize it. Arrow keys do the same.")),
  );
}
