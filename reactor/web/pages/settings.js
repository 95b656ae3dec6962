import { h } from "../lib/dom.js";
import { inFull } from "../lib/format.js";
import { t } from "../lib/language.js";
import { card, facts } from "../parts/basics.js";
import { preferenceChoices, setting } from "../parts/choices.js";
import { code } from "../parts/code.js";
import { button } from "../parts/feedback.js";
import { heading } from "../parts/heading.js";

export const load = ({ api }) => Promise.all([api.get("status"), api.get("widget")]);

export function view({ centre, data: [status, widget] }) {
  const leave = setting(t("Signed in as the owner"), button({ label: t("Sign out") }, centre.signOut));
  const daemon = facts(
    [t("Version"), status.version],
    [t("Up since"), inFull(status.started_at)],
    [t("Time zone"), status.timezone],
    [t("Model"), status.model ?? t("None. Goals and prompts need REACTOR_MODEL.")],
    [t("Home folder"), h("code", status.home)],
  );
  return [
    heading({ title: t("Settings") }),
    h(
      "div.columns.even",
      card(t("This browser"), null, h("div.padded.stack", preferenceChoices(centre.redraw), leave)),
      card(t("The daemon"), null, h("div.padded", daemon)),
    ),
    card(t("The widget"), null, h("div.padded.stack", embedding(widget))),
  ];
}

function embedding({ origins, src }) {
  return [
    h(
      "p.muted",
      t("A floating clock for your own pages, which shows what is due and what waits. It can only read."),
    ),
    code(`<script src="${src}" async></script>`),
    origins.length
      ? facts([t("Allowed origins"), origins.map((origin) => h("div", h("code", origin)))])
      : [
          h(
            "p.muted",
            t("No page may show it yet. Add the page's origin to config.yaml, and restart the daemon:"),
          ),
          code("allowed_origins: [http://localhost:3000]"),
        ],
  ];
}
