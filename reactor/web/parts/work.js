// Exactly what a run would do, with nothing folded or scrolled out of sight.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout } from "./basics.js";
import { code, namedValues } from "./code.js";

const WHOLE = { whole: true };

export function workList(entries) {
  const occasions = {
    setup: t("before the goal"),
    verify: t("then checks"),
    on_success: t("on success"),
    on_failure: t("on failure"),
    on_clear: t("when it clears"),
  };
  const entry = ({ kind, position = "", text, error, ...rest }) =>
    h(
      "li",
      h("div.step-head", h("strong", kind), h("span.muted", occasions[position.split(".")[0]])),
      text && code(text, WHOLE),
      namedValues(rest, WHOLE),
      error && callout("bad", "alert", error),
    );
  return h("ol.work", entries.map(entry));
}

export const callList = (calls) => workList(calls.map(({ tool, ...rest }) => ({ ...rest, kind: tool })));
