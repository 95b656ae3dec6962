// English is the text in the code; other languages are tables keyed by it.

import chinese from "../words/zh.js";

export const language = () => (document.documentElement.lang.startsWith("zh") ? "zh" : "en");

/** The browser's own variant where it fits, for dates and numbers. */
export function locale() {
  return navigator.languages.find((each) => each.startsWith(language())) ?? language();
}

/** "one|many" chooses by `n`. */
export function t(english, values = {}) {
  const [one, many = one] = ((language() === "zh" && chinese[english]) || english).split("|");
  return (values.n === 1 ? one : many).replace(/\{(\w+)\}/g, (_, name) =>
    values[name].toLocaleString(locale()),
  );
}
