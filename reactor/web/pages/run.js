import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, dollars, inFull } from "../lib/format.js";
import { causeOf, changeStates, statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { approvalCard } from "../parts/approval.js";
import { callout, card, facts, statusBadge } from "../parts/basics.js";
import { code, exact } from "../parts/code.js";
import { button } from "../parts/feedback.js";
import { heading } from "../parts/heading.js";
import { tookOf } from "../parts/run-table.js";
import { timeline } from "../parts/timeline.js";

export const load = ({ api, subject }) => api.get(path`runs/${subject}`);

export function view(page) {
  const run = page.data;
  const act = (verb, label, picture, done) =>
    button({ label, picture }, () => page.change(path`runs/${run.id}/${verb}`, done));
  const buttons = [
    !run.finished_at && act("cancel", t("Cancel the run"), "ban", t("Cancelled {id}", run)),
    ["failed", "blocked", "cancelled"].includes(run.status) &&
      act("retry", t("Retry"), "retry", t("Retrying {id}", run)),
  ];
  const lede = h("a", { href: path`#/rules/${run.rule}` }, run.rule);
  return [
    heading({ title: run.id, badge: statusBadge(run.status), lede, back: [t("Runs"), "#/runs"], buttons }),
    run.approval ? approvalCard(page, run) : outcome(run),
    h(
      "div.columns.loose",
      card(t("Trace"), null, h("div.padded", timeline(run.trace, run.event))),
      h(
        "div.stack",
        card(t("Details"), null, h("div.padded", details(run))),
        run.event &&
          !run.approval &&
          card(t("Event"), h("span.muted", run.event.id), h("div.padded", code(run.event.payload))),
      ),
    ),
  ];
}

function outcome(run) {
  const [label, tone, picture] = statuses()[run.status];
  const text = run.message || run.summary;
  return (
    text &&
    callout(
      tone,
      picture,
      h("strong", [label, causeOf(run)].filter(Boolean).join(" · ")),
      h("p.step-text", exact(text)),
    )
  );
}

function details(run) {
  return facts(
    [t("Created"), inFull(run.created_at)],
    [t("Took"), tookOf(run)],
    [t("Attempts"), run.attempts],
    [t("Change"), changeStates()[run.change_state]],
    [t("Branch"), run.branch && h("code", exact(run.branch))],
    [t("Pull request"), run.pull_request && h("code", exact(run.pull_request))],
    [t("Matches blocked"), run.count > 1 && amount(run.count)],
    [t("Tokens"), run.tokens && amount(run.tokens)],
    [t("Cost"), run.cost && dollars(run.cost)],
  );
}
