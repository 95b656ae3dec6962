// Trying the draft without side effects: a dry run, and a backtest.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout, card } from "../parts/basics.js";
import { button } from "../parts/feedback.js";
import { backtest, dryRun } from "../parts/insight.js";

export class Trials {
  #payload = "";
  #show = null;
  #triedText;

  /** `isValid` checks the draft, and shows its mistakes if it has any. */
  constructor(draft, isValid) {
    Object.assign(this, { draft, isValid });
  }

  view() {
    const oninput = (event) => (this.#payload = event.target.value);
    const payload = {
      id: "trial-payload",
      rows: 2,
      value: this.#payload,
      oninput,
      placeholder: t("the last real event"),
      spellcheck: "false",
    };
    const current = this.#triedText === this.draft.text;
    return card(
      t("Try it"),
      null,
      h(
        "div.padded.stack",
        h(
          "p.muted",
          t(
            "A dry run judges one event. A backtest replays the recorded ones. Neither runs or sends anything.",
          ),
        ),
        h(
          "div.field",
          h("label", { for: payload.id }, t("Payload for the dry run")),
          h("textarea.mono", payload),
        ),
        h(
          "div.buttons",
          button({ label: t("Dry run"), picture: "play" }, () =>
            this.#try("dry-run", dryRun, { payload: this.#givenPayload() }),
          ),
          button({ label: t("Backtest"), picture: "retry" }, () => this.#try("backtest", backtest)),
        ),
        h("div.stack.trial", { "aria-live": "polite" }, current && this.#show?.()),
      ),
    );
  }

  // As with a source's reading, what is not a JSON object or array is text.
  #givenPayload() {
    const text = this.#payload.trim();
    if (!/^[[{]/.test(text)) return text || undefined;
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(t("The payload is not valid JSON: {message}", error));
    }
  }

  async #try(target, show, more) {
    if (!(await this.isValid())) return;
    const { page, text, base } = this.draft;
    this.#show = await page.api.post(target, { text, base, ...more }).then(
      (result) => () => show(result),
      (error) => () => callout("warn", "alert", error.message),
    );
    this.#triedText = text;
    page.centre.redraw();
  }
}
