import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, dollars, inFull } from "../lib/format.js";
import { causeOf, meaningOf, statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { approvalCard } from "../parts/approval.js";
import { callout, card, facts, outsideLink, segments, statusBadge } from "../parts/basics.js";
import { branchLink, changeCard, loadChange } from "../parts/change.js";
import { code, exact, longText } from "../parts/code.js";
import { eventList, eventsTitle } from "../parts/events.js";
import { button } from "../parts/feedback.js";
import { heading } from "../parts/heading.js";
import { replyCard, takesReply } from "../parts/reply.js";
import { reviewOf } from "../parts/review.js";
import { runNews } from "../parts/run-news.js";
import { tookOf } from "../parts/run-table.js";
import { isAtWork, runningCard } from "../parts/running.js";
import { timeline } from "../parts/timeline.js";
import { transcript } from "../parts/transcript.js";

const OUTPUT_MS = 1000; // The daemon sends no update for a command's output.
let nextLook;

export async function load(page) {
  const { api, subject, query } = page;
  const [run, messages] = await Promise.all([
    api.get(path`runs/${subject}`),
    query.view === "transcript" && api.get(path`runs/${subject}/transcript`),
  ]);
  const review = reviewOf(run.approval);
  const hasChange = review || run.change_state || (run.finished_at && listsFiles(run));
  const change = hasChange && (await loadChange(page, run, review?.change ?? query.step));
  clearTimeout(nextLook);
  if (isAtWork(run)) nextLook = setTimeout(page.centre.refresh, OUTPUT_MS);
  return { ...run, change, entries: messages.entries };
}

export function view(page) {
  const run = page.data;
  const act = (verb, label, picture, done) =>
    h(
      "span.answers",
      { key: verb },
      button({ label, picture }, () => page.change(path`runs/${run.id}/${verb}`, done)),
    );
  const cancelled = (reply) => (reply.finished_at ? statuses()[reply.status][0] : t("Stopping {id}", run));
  const buttons = [
    !run.finished_at && act("cancel", t("Cancel the run"), "ban", cancelled),
    ["failed", "blocked", "cancelled"].includes(run.status) && act("retry", t("Retry"), "retry", runNews),
  ];
  const lede = h("a", { href: path`#/rules/${run.rule}` }, run.rule);
  return [
    heading({ title: run.id, badge: statusBadge(run.status), lede, back: [t("Runs"), "#/runs"], buttons }),
    run.approval && approvalCard(page, run),
    isAtWork(run) && runningCard(run),
    !run.approval && !isAtWork(run) && outcome(run),
    run.output != null && card(t("Typed result"), null, h("div.padded", code(run.output))),
    run.change && !reviewOf(run.approval) && changeCard(page, run, run.change),
    hasAgent(run) && takesReply(run) && replyCard(page, run),
    h(
      "div.columns.loose",
      { key: "record" },
      record(page, run),
      h(
        "div.stack",
        card(t("Details"), null, h("div.padded", details(run))),
        !run.approval && card(eventsTitle(run), null, h("div.padded", eventList(run))),
      ),
    ),
  ];
}

// Such a change may be out of reach: pruned, or on a remote worker. The daemon then says why.
const listsFiles = (run) => run.trace.some(({ kind, data }) => kind === "change" && Array.isArray(data.files));

const hasAgent = (run) => run.trace.some(({ kind }) => ["model", "tool"].includes(kind));

function outcome(run) {
  const [label, tone, picture] = statuses()[run.status];
  const said = hasAgent(run) && run.summary;
  const text = run.waits_for || run.message || (!said && run.summary);
  const title = h("strong", [label, causeOf(run)].filter(Boolean).join(" · "));
  const failed = run.status === "failed";
  // The later lines of a failure are a command's output, whose columns must line up.
  const message = text && h("div", { class: failed && text.includes("\n") && "output" }, longText(text));
  return [
    text && callout(tone, picture, title, meaningOf(run) && h("p", meaningOf(run)), message),
    said && card(failed ? t("The agent said") : t("Summary"), null, h("p.padded.step-text", exact(said))),
  ];
}

function record(page, run) {
  const views = [
    [null, t("Trace")],
    ["transcript", t("Transcript")],
  ];
  const chosen = run.entries ? "transcript" : null;
  return card(
    chosen ? t("Transcript") : t("Trace"),
    (hasAgent(run) || chosen) && segments(t("View"), views, chosen, (view) => page.filter({ view })),
    h("div.padded", { key: chosen }, chosen ? transcript(run.entries) : timeline(run.trace, run.event)),
  );
}

function details(run) {
  const earlier = run.trace[0]?.data.reply_to;
  return facts(
    [t("Created"), inFull(run.created_at)],
    [t("Ended"), run.finished_at && inFull(run.finished_at)],
    [t("Took"), tookOf(run)],
    [t("Attempts"), run.attempts],
    [t("Reply to"), earlier && h("a", { href: path`#/runs/${earlier}` }, earlier)],
    [t("Branch"), run.branch && branchLink(run)],
    [t("Pull request"), run.pull_request && outsideLink(run.pull_request, run.pull_request)],
    [t("Matches blocked"), run.count > 1 && amount(run.count)],
    [t("Tokens"), run.tokens && amount(run.tokens)],
    [t("Cost"), run.cost && dollars(run.cost)],
  );
}
