// Exactly what a run would do, with nothing folded or scrolled out of sight.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { badge, callout } from "./basics.js";
import { code, namedValues } from "./code.js";

const WHOLE = { whole: true };

export function workList(entries) {
  const occasions = {
    for_each: t("this run is for one item of the list"),
    setup: t("before the goal"),
    verify: t("then checks"),
    on_success: t("on success"),
    on_failure: t("on failure"),
    on_clear: t("when it clears"),
  };
  const sandboxes = { true: t("on"), false: t("off: it can do all that you can") };
  const entry = ({ kind, position = "", text, error, done, sandbox, ...rest }) =>
    h(
      "li",
      { class: done && "done" },
      h(
        "div.step-head",
        h("strong", kind),
        h("span.muted", occasions[position.split(".")[0]]),
        done && badge([t("Done, and will not run again"), "good", "check"]),
      ),
      text && code(text, WHOLE),
      namedValues({ ...rest, sandbox: sandboxes[sandbox] ?? sandbox }, WHOLE),
      error && callout("bad", "alert", error),
    );
  return h("ol.work", entries.map(entry));
}

export const callList = (calls) => workList(calls.map(({ tool, ...rest }) => ({ ...rest, kind: tool })));
