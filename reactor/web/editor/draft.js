// A rule being edited. Its YAML is the truth, and the daemon applies each change of the form to that,
// so keys that the form does not know, and the spelling of numbers, are never touched.

const CHECK_AFTER_MS = 200;

const id = (path) => JSON.stringify(path);
const startsWith = (path, start) => start.every((step, index) => path[index] === step);

export class Draft {
  fields = null;
  mistakes = [];
  schedule = null;
  /** Until then, an untouched field is not called wrong. */
  submitted = false;
  #edits = [];
  #typed = new Map();
  #touched = new Set();
  #unclaimed = [];
  #version = 0;
  #timer;

  /** `replaces` names the rule that is being edited, if any. */
  constructor(page, text, replaces) {
    Object.assign(this, { page, text, replaces, was: replaces && text });
  }

  at(path) {
    if (this.#typed.has(id(path))) return this.#typed.get(id(path));
    return path.reduce((node, step) => node?.[step], this.fields) ?? undefined;
  }

  /** `change` is "text" for exactly this text, or "value" for what it means in YAML. */
  type(path, text, change) {
    this.#typed.set(id(path), text);
    this.#touched.add(id(path));
    this.#edits.push({ path, text, change: text === "" ? "remove" : change });
    this.#checkSoon();
  }

  /** Each change is a path with YAML to put there, or with nothing to remove it. */
  restructure(...changes) {
    this.#edits.push(...changes.map(([path, text]) => ({ path, text, change: text ? "value" : "remove" })));
    this.#checkSoon(0);
  }

  write(text) {
    this.text = text;
    this.#checkSoon();
  }

  /** Resolves once the text holds every edit made so far. */
  async check() {
    clearTimeout(this.#timer);
    const version = ++this.#version;
    const reply = await this.page.api.post("drafts/check", {
      text: this.text,
      edits: this.#edits,
      replaces: this.replaces,
    });
    if (version !== this.#version) return this.#edits.length ? this.check() : undefined;
    Object.assign(this, {
      text: reply.yaml,
      fields: reply.fields,
      mistakes: reply.mistakes,
      schedule: reply.schedule,
      base: reply.base,
    });
    this.#edits = [];
    this.#typed.clear();
  }

  /** Starts a drawing, in which each mistake is claimed once, by the first field or section that holds it. */
  begin() {
    this.#unclaimed = this.mistakes;
  }

  claim(path) {
    const own = this.#unclaimed.filter((mistake) => startsWith(mistake.path, path));
    this.#unclaimed = this.#unclaimed.filter((mistake) => !own.includes(mistake));
    return this.submitted || this.replaces || this.#touched.has(id(path)) ? own : [];
  }

  #checkSoon(delay = CHECK_AFTER_MS) {
    this.#version++;
    clearTimeout(this.#timer);
    // While the daemon is away the edits stay, and the frame says so.
    this.#timer = setTimeout(() => this.check().then(this.page.centre.redraw, () => {}), delay);
  }
}
