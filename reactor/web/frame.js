// What surrounds every page: the navigation, and whether the daemon is there.

import { h } from "./lib/dom.js";
import { amount } from "./lib/format.js";
import { t } from "./lib/language.js";
import { icon } from "./parts/icons.js";

export const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "/web/logo.svg", alt: "" }), "Reactor");

export function frame({ connection, attention }, page) {
  const away = connection === "away";
  const entry = (section, href, picture, label, count) =>
    h(
      "a",
      { href, "aria-current": page?.section === section ? "page" : null },
      icon(picture),
      h("span.grow", label),
      count > 0 && h("span.count", amount(count)),
    );
  const skip = () => document.querySelector("h1")?.focus();
  return h(
    "div.frame",
    { class: away && "away" },
    h("button.button.skip", { onclick: skip }, t("Skip to the content")),
    h(
      "header.side",
      brand(),
      h(
        "nav",
        { "aria-label": t("Sections") },
        entry("overview", "#/", "overview", t("Overview")),
        entry("rules", "#/rules", "rules", t("Rules")),
        entry("runs", "#/runs", "runs", t("Runs")),
        entry("approvals", "#/approvals", "shield", t("Approvals"), attention?.approvals.count),
        entry("settings", "#/settings", "settings", t("Settings")),
      ),
      h("p.pulse", { class: away ? "bad" : "good" }, away ? t("Not connected") : t("Live")),
    ),
    h(
      "main",
      h("div.notice", { role: "alert" }, away && awayNotice()),
      h("div.page", { key: page?.address }, page?.view()),
    ),
  );
}

function awayNotice() {
  const advice = t("What you see may be out of date. This page reconnects by itself once you run:");
  return h(
    "div.callout.bad",
    icon("alert"),
    h("p", h("strong", t("The daemon does not answer.")), " ", advice, " ", h("code", "reactor serve")),
  );
}
