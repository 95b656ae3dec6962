// The theme and language, shared by the task centre and the widget. Null follows the surroundings.

import { StoredValue } from "./storage.js";

export const preferences = { theme: new StoredValue("theme"), lang: new StoredValue("lang") };

export function applyPreferences(surroundings = {}) {
  const lang = preferences.lang.get() ?? surroundings.lang ?? navigator.language;
  document.documentElement.lang = lang.startsWith("zh") ? "zh-CN" : "en";
  document.documentElement.dataset.theme = preferences.theme.get() ?? surroundings.theme ?? "auto";
}
