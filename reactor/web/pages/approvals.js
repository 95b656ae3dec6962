import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { approvalCard, questionKey } from "../parts/approval.js";
import { empty } from "../parts/basics.js";
import { loadChange } from "../parts/change.js";
import { code } from "../parts/code.js";
import { button } from "../parts/feedback.js";
import { heading, linkButton } from "../parts/heading.js";
import { reviewOf } from "../parts/review.js";

export async function load(page) {
  const { approvals } = await page.api.get("attention");
  async function withChange({ id }) {
    const run = await page.api.get(path`runs/${id}`);
    const review = reviewOf(run.approval);
    return { ...run, change: review && (await loadChange(page, run, review.change)) };
  }
  const runs = await Promise.all(approvals.first.map(withChange));
  const waiting = new Map(runs.filter((run) => run.approval).map((run) => [questionKey(run), run]));
  // A question that was shown keeps its place, and a new one goes to the end.
  const cards = new Map([...(page.data?.cards ?? []), ...waiting]);
  return { cards, waiting, more: approvals.count - runs.length };
}

export function view(page) {
  const { cards, waiting, more } = page.data;
  const lesson = h(
    "p",
    t("Put this in a rule, and each of its runs waits here until you have seen exactly what it will do."),
  );
  const hideSettled = () => {
    page.data.cards = waiting;
    page.centre.redraw();
  };
  return [
    heading({ title: t("Approvals"), lede: t("Oldest first. Nothing here runs until you approve it.") }),
    [...cards].map(([key, run]) => approvalCard(page, run, { settled: !waiting.has(key) })),
    !waiting.size &&
      h("section.card", empty("shield", t("Nothing waits for approval"), lesson, code("risk: high"))),
    h(
      "div.pager.buttons",
      cards.size > waiting.size && button({ label: t("Hide those that no longer wait") }, hideSettled),
      more > 0 && linkButton(t("{n} more", { n: more }), "#/runs?status=awaiting-approval"),
    ),
  ];
}
