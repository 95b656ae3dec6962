// Trying the draft without side effects: a dry run, and a backtest.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout, card } from "../parts/basics.js";
import { button } from "../parts/feedback.js";
import { backtest, dryRun } from "../parts/insight.js";
import { remembers } from "./conditions.js";

export class Trials {
  #given = { payload: "", previous: "" };
  #show = null;
  #tried;

  /** `isValid` checks the draft, and shows its mistakes if it has any. */
  constructor(draft, isValid) {
    Object.assign(this, { draft, isValid });
  }

  view() {
    const current = !this.draft.isPending && this.#tried === this.#subject;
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
        this.#field("payload", t("Payload for the dry run"), t("the last real event")),
        this.#compares && this.#field("previous", t("The reading before it"), t("what the source last gave")),
        h(
          "div.buttons",
          button({ label: t("Dry run"), picture: "play" }, () =>
            this.#try("dry-run", dryRun, () => ({
              payload: parsed(this.#given.payload),
              previous: this.#compares ? parsed(this.#given.previous) : undefined,
            })),
          ),
          button({ label: t("Backtest"), picture: "retry" }, () => this.#try("backtest", backtest)),
        ),
        h("div.stack.trial", { "aria-live": "polite" }, current && this.#show?.()),
      ),
    );
  }

  get #compares() {
    return remembers(this.draft.at(["conditions"]));
  }

  /** All that a verdict rests on. Once it changes, the verdict is no longer shown. */
  get #subject() {
    return JSON.stringify([this.draft.text, this.#given]);
  }

  #field(name, label, placeholder) {
    const id = `trial-${name}`;
    const oninput = (event) => {
      this.#given[name] = event.target.value;
      this.draft.page.centre.redraw();
    };
    const props = { id, rows: 3, value: this.#given[name], oninput, placeholder, spellcheck: "false" };
    return h("div.field", h("label", { for: id }, label), h("textarea.mono", props));
  }

  async #try(target, show, more) {
    if (!(await this.isValid())) return;
    const { page, text, base } = this.draft;
    const subject = this.#subject;
    this.#show = await page.api.post(target, { text, base, ...more?.() }).then(
      (result) => () => show(result),
      (error) => () => callout("warn", "alert", error.message),
    );
    this.#tried = subject;
    page.centre.redraw();
  }
}

// As with a source's reading, what is not a JSON object or array is text. Numbers keep every digit.
function parsed(written) {
  const text = written.trim();
  if (!/^[[{]/.test(text)) return text || undefined;
  try {
    return JSON.parse(text, (_, value, { source }) =>
      typeof value === "number" ? JSON.rawJSON(source) : value,
    );
  } catch (error) {
    throw new Error(t("The payload is not valid JSON: {message}", error));
  }
}
