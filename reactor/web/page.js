// One visit to one page. A page's module has `load(page)`, which fetches, and `view(page)`, which draws.

import { Refused, query } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { t } from "./lib/language.js";
import * as approvals from "./pages/approvals.js";
import * as connectWidget from "./pages/connect-widget.js";
import * as editor from "./pages/editor.js";
import * as overview from "./pages/overview.js";
import * as rule from "./pages/rule.js";
import * as rules from "./pages/rules.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as settings from "./pages/settings.js";
import { empty } from "./parts/basics.js";
import { toast } from "./parts/feedback.js";
import { heading, linkButton } from "./parts/heading.js";

const ROUTES = [
  [/^\/?$/, overview, "overview"],
  [/^\/rules$/, rules, "rules"],
  [/^\/rules\/([^/]+)$/, rule, "rules"],
  [/^\/rules\/([^/]+)\/edit$/, editor, "rules"],
  [/^\/new$/, editor, "rules"],
  [/^\/runs$/, runs, "runs"],
  [/^\/runs\/([^/]+)$/, run, "runs"],
  [/^\/approvals$/, approvals, "approvals"],
  [/^\/settings$/, settings, "settings"],
  [/^\/connect-widget$/, connectWidget, "settings"],
];

export class Page {
  data = null;
  #module;
  #path;
  #problem = null;
  #loads = 0;

  constructor(centre, address) {
    const [path, search] = address.slice(1).split("?");
    const [pattern, module, section] = ROUTES.find(([each]) => each.test(path)) ?? [];
    this.centre = centre;
    this.api = centre.api;
    this.address = address;
    this.section = section;
    this.query = Object.fromEntries(new URLSearchParams(search));
    // Unlike decodeURIComponent, this never throws on a mistyped address.
    this.subject = new URLSearchParams(`name=${pattern?.exec(path)[1] ?? ""}`).get("name");
    this.#module = module;
    this.#path = path;
  }

  async load() {
    if (!this.#module) return;
    const turn = ++this.#loads;
    try {
      const data = await this.#module.load(this);
      if (turn === this.#loads) [this.data, this.#problem] = [data, null];
    } catch (error) {
      if (!(error instanceof Refused) || error.status === 401) throw error;
      if (turn === this.#loads) this.#problem = error.message;
    }
  }

  view() {
    if (this.#module && !this.#problem) return this.data && this.#module.view(this);
    const home = linkButton(t("Go to the overview"), "#/");
    const why = this.#problem ?? t("There is no such page.");
    return [heading({ title: t("Nothing to show") }), h("section.card", empty("search", why, home))];
  }

  /** This page's address with other values in its query. */
  link(values) {
    return `#${this.#path}${query({ ...this.query, ...values })}`;
  }

  /** Narrows the list in place: focus stays, and Back does not step through each letter typed. */
  async filter(values) {
    Object.assign(this.query, values);
    history.replaceState(null, "", this.link({}));
    await this.centre.refresh();
  }

  /** Asks the daemon for a change, and shows the result. `done` is a toast, or makes one from the reply. */
  async change(target, done, body) {
    try {
      const reply = await this.api.post(target, body);
      toast(...[done instanceof Function ? done(reply) : done].flat());
    } finally {
      await this.centre.refresh();
    }
  }
}
