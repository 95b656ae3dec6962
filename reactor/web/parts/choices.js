// The choice of theme and language.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { preferences } from "../lib/preferences.js";
import { segments } from "./basics.js";

export const setting = (label, control) => h("div.setting", h("span", label), control);

export function preferenceChoices(changed) {
  const choice = (label, memory, options) =>
    setting(
      label,
      segments(label, [[null, t("Auto")], ...options], memory.get(), (value) => {
        memory.set(value);
        changed();
      }),
    );
  return [
    choice(t("Theme"), preferences.theme, [
      ["light", t("Light")],
      ["dark", t("Dark")],
    ]),
    choice(t("Language"), preferences.lang, [
      ["en", "English"],
      ["zh", "中文"],
    ]),
  ];
}
