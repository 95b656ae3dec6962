// One run that waits for the owner: its event, its work or change, and the two answers.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { t } from "../lib/language.js";
import { tile } from "./basics.js";
import { code, folded } from "./code.js";
import { button } from "./feedback.js";
import { reviewDetails, reviewOf } from "./review.js";
import { callList, workList } from "./work.js";

export function approvalCard(page, run) {
  const { calls, work, expires_at: expiry } = run.approval;
  const answer = (verb, done, body) => () => page.change(path`runs/${run.id}/${verb}`, done, body);
  // The expiry names the question: the daemon refuses the answer if the run has asked another since.
  const shown = { expires_at: expiry };
  const review = reviewOf(run.approval);
  return h(
    "section.card.approval",
    { key: run.id, "aria-label": `${run.rule} ${run.id}` },
    h(
      "header",
      tile("shield", "warn"),
      h(
        "div.grow",
        h("h2", h("a", { href: path`#/rules/${run.rule}` }, run.rule)),
        h("span.muted", h("a", { href: path`#/runs/${run.id}` }, run.id), ` · ${relative(run.created_at)}`),
      ),
    ),
    h(
      "div.halves",
      review
        ? reviewDetails(run, review)
        : h("div", h("h3", t("What will run")), calls.length ? callList(calls) : workList(work)),
      h(
        "div",
        h("h3", t("For this event")),
        run.event && [code(run.event.payload), folded(t("Its meta"), code(run.event.meta))],
      ),
    ),
    h(
      "footer",
      h(
        "span.muted.grow",
        review ? t("An approval covers this change only.") : t("An approval covers this run only."),
        " ",
        expiry && t("It expires {when}.", { when: relative(expiry) }),
      ),
      h(
        "div.buttons",
        button({ label: t("Reject"), picture: "cross" }, answer("reject", t("Rejected {id}", run))),
        button(
          { label: t("Approve"), picture: "check", look: "primary" },
          answer("approve", t("Approved {id}", run), shown),
        ),
      ),
    ),
  );
}
