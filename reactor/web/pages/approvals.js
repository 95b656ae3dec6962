import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { approvalCard } from "../parts/approval.js";
import { empty } from "../parts/basics.js";
import { code } from "../parts/code.js";
import { heading, linkButton } from "../parts/heading.js";

export async function load({ api }) {
  const { approvals } = await api.get("attention");
  const runs = await Promise.all(approvals.first.map(({ id }) => api.get(path`runs/${id}`)));
  return { runs: runs.filter((run) => run.approval), more: approvals.count - runs.length };
}

export function view(page) {
  const { runs, more } = page.data;
  const lesson = h(
    "p",
    t("Put this in a rule, and each of its runs waits here until you have seen exactly what it will do."),
  );
  return [
    heading({ title: t("Approvals"), lede: t("Oldest first. Nothing here runs until you approve it.") }),
    runs.map((run) => approvalCard(page, run)),
    !runs.length &&
      h("section.card", empty("shield", t("Nothing waits for approval"), lesson, code("risk: high"))),
    more > 0 &&
      h("div.pager.buttons", linkButton(t("{n} more", { n: more }), "#/runs?status=awaiting-approval")),
  ];
}
