// A change that waits for the owner's review: why it waits, its files and its diff.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout } from "./basics.js";
import { code, exact } from "./code.js";

const WHOLE = { whole: true };
const CUT = /^\[\.\.\. the middle of /m;

export const reviewOf = (approval) => approval.calls.find((call) => "change" in call);

export function fileList(files, more) {
  const statuses = { added: t("added"), changed: t("changed"), deleted: t("deleted"), renamed: t("renamed") };
  const entry = (file) =>
    h(
      "li",
      h("code", exact(file.old_path ? `${file.old_path} → ${file.path}` : file.path)),
      " ",
      h("span.muted", statuses[file.status], file.added != null && ` +${file.added} −${file.removed}`),
      file.protected && [" ", h("span.chip", t("protected"))],
    );
  return h("ul.files", files.map(entry), more > 0 && h("li.muted", t("{n} more", { n: more })));
}

export function reviewDetails(run, { tool, change: step, arguments: asked }) {
  const command = `reactor diff ${run.id}`;
  const destination = tool === "publish" ? t("It would be published to") : t("It would be applied to");
  return h(
    "div.review",
    h("h3", step === "work" ? t("Review the agent's change") : t("Review what {step} wrote", { step })),
    asked.reasons.map((reason) => callout("warn", "shield", exact(reason))),
    h("p", destination, " ", h("code", exact(asked.to))),
    h("p.muted", exact(asked.change)),
    fileList(asked.files, asked.more_files),
    asked.commits && code(asked.commits.join("\n"), WHOLE),
    asked.diff && code(asked.diff, WHOLE),
    CUT.test(asked.diff) &&
      callout("warn", "alert", t("Part of the diff is left out. Run {command} to see all of it.", { command })),
  );
}
