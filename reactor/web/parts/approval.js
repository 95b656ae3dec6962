// One run that waits for the owner: its events, its work or change, and the two answers.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { t } from "../lib/language.js";
import { badge, tile, when } from "./basics.js";
import { folded, longText } from "./code.js";
import { eventList, eventsTitle } from "./events.js";
import { button } from "./feedback.js";
import { reviewDetails, reviewOf } from "./review.js";
import { runNews } from "./run-news.js";
import { callList, workList } from "./work.js";

/** The expiry tells one question of a run from its next. */
export const questionKey = (run) => `${run.id} ${run.approval.expires_at}`;

/** A card that is `settled` keeps its size, so that no other card moves under the pointer. */
export function approvalCard(page, run, { settled = false } = {}) {
  const { calls, work, expires_at: expiry } = run.approval;
  // The daemon refuses the answer if the run has asked another question since.
  const answer = (verb, done) => () =>
    page.change(path`runs/${run.id}/${verb}`, done, { expires_at: expiry });
  const approved = (reply) => (reply.waits_for ? runNews(reply) : t("Approved {id}", run));
  const review = reviewOf(run.approval);
  return h(
    "section.card.approval",
    { key: questionKey(run), class: settled && "settled", "aria-label": `${run.rule} ${run.id}` },
    h(
      "header",
      tile("shield", settled ? "plain" : "warn"),
      h(
        "div.grow",
        h("h2", h("a", { href: path`#/rules/${run.rule}` }, run.rule)),
        h("span.muted", h("a", { href: path`#/runs/${run.id}` }, run.id), " · ", when(run.created_at)),
      ),
    ),
    review
      ? h("div.padded", reviewDetails(page, run, review), folded(eventsTitle(run), eventList(run)))
      : h(
          "div.halves",
          h("div", h("h3", t("What will run")), calls.length ? callList(calls) : workList(work)),
          h(
            "div",
            !calls.length && run.summary && [h("h3", t("Summary")), longText(run.summary)],
            h("h3", eventsTitle(run)),
            eventList(run),
          ),
        ),
    h(
      "footer",
      h(
        "span.muted.grow",
        review ? t("An approval covers this change only.") : t("An approval covers only what is shown."),
        " ",
        expiry && t("It expires {when}.", { when: relative(expiry) }),
      ),
      h(
        "div.buttons.answers",
        button({ label: t("Reject"), picture: "cross" }, answer("reject", t("Rejected {id}", run))),
        button({ label: t("Approve"), picture: "check", look: "primary" }, answer("approve", approved)),
      ),
      settled && badge([t("It no longer waits"), "plain", "minus"]),
    ),
  );
}
