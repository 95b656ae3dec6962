// The box in which the owner answers a run's agent.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { button, toast } from "./feedback.js";
import { reviewOf } from "./review.js";
import { runNews } from "./run-news.js";

export const takesReply = (run) => Boolean(run.finished_at) || reviewOf(run.approval)?.change === "work";

export function replyCard(page, run) {
  async function send() {
    const started = await page.api.post(path`runs/${run.id}/reply`, { text: page.reply ?? "" });
    toast(...runNews(started));
    location.hash = path`#/runs/${started.id}`;
  }
  const oninput = (event) => (page.reply = event.target.value);
  return h(
    "section.card.reply",
    { key: "reply" },
    h("header", h("h2", t("Reply"))),
    h(
      "div.padded",
      h("textarea", { rows: 3, "aria-label": t("Your reply"), value: page.reply ?? "", oninput }),
    ),
    h(
      "footer",
      h("span.muted.grow", t("It starts a new run, which continues this conversation and its change.")),
      button({ label: t("Send"), picture: "forward" }, send),
    ),
  );
}
