// A change that waits for the owner's review: why it waits, what the agent says, and its diff.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout } from "./basics.js";
import { changedFiles } from "./change.js";
import { code, exact } from "./code.js";
import { fileList, patchLines } from "./diff.js";

const CUT = /^\[\.\.\. the middle of /m;

export const reviewOf = (approval) => approval?.calls.find((call) => "change" in call);

export function reviewDetails(page, run, { tool, change: step, arguments: asked }) {
  const destination = tool === "publish" ? t("It would be published to") : t("It would be applied to");
  return h(
    "div.review",
    h("h3", step === "work" ? t("Review the agent's change") : t("Review what {step} wrote", { step })),
    run.summary && h("blockquote.step-text", exact(run.summary)),
    asked.reasons.map((reason) => callout("warn", "shield", exact(reason))),
    h("p", destination, " ", h("code", exact(asked.to)), h("span.muted", " · ", exact(asked.change))),
    run.change.problem ? asAsked(run, asked) : changedFiles(page, run, run.change),
  );
}

// For a change on a remote worker, the question is all that the daemon has.
function asAsked(run, { files, more_files: more, commits, diff }) {
  return [
    fileList(files, more),
    commits && code(commits.join("\n"), { whole: true }),
    diff && h("div.diff", patchLines(diff, run.approval.expires_at)),
    CUT.test(diff) &&
      callout("warn", "alert", h("p", t("Part of the diff is left out.")), h("p", run.change.problem)),
  ];
}
