// Buttons that do something, and how the page answers: a toast, or a question first.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { icon } from "./icons.js";

const SHOWN_MS = { good: 3500, warn: 9000, bad: 9000 };

export function toast(text, tone = "good") {
  const element = h(`div.toast.${tone}`, icon(tone === "good" ? "check" : "alert"), h("span", text));
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), SHOWN_MS[tone]);
}

/** With a `name`, only the icon shows. A failure of `act` becomes a toast. */
export function button({ label, picture, look, name }, act) {
  async function onclick({ currentTarget: element, detail: clicks }) {
    // The second half of a double click could land on the next approval, which has moved up by then.
    if (element.ariaBusy || clicks > 1) return;
    element.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      element.ariaBusy = null;
    }
  }
  const props = { type: "button", class: look, "aria-label": name, title: name && label, onclick };
  return h(name ? "button.button.quiet" : "button.button", props, picture && icon(picture), !name && label);
}

export function confirmed(question, consequence, verb, refusal = t("Keep it")) {
  const answer = (label, look, value) =>
    h("button.button", { class: look, onclick: () => dialog.close(value) }, label);
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h("h2", question),
    h("p.muted", consequence),
    h("div.buttons", answer(refusal, null, ""), answer(verb, "danger", "yes")),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
