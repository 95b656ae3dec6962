// A rule being edited. Its YAML is the truth, and the daemon applies each change of the form to that,
// so keys that the form does not know, and the spelling of numbers, are never touched.

const CHECK_AFTER_MS = 200;

const id = (path) => JSON.stringify(path);
const startsWith = (path, start) => start.every((step, index) => path[index] === step);
const find = (tree, path) => path.reduce((node, step) => node?.[step], tree);

export const isMapping = (value) => value?.constructor === Object;
/** Where a list is expected, one item may stand alone. */
export const asList = (value) => [value ?? []].flat();

export class Draft {
  fields = null;
  literals = null;
  mistakes = [];
  schedule = null;
  /** Until then, an untouched field is not called wrong. */
  submitted = false;
  /** The folded parts of the form that have had something to show, and so stay open. */
  unfolded = new Set();
  #edits = [];
  #touched = new Set();
  #unclaimed = [];
  #version = 1;
  #checkedVersion = 0;
  #checking = null;
  #timer;

  /** `replaces` names the rule that is being edited, if any. */
  constructor(page, text, replaces) {
    Object.assign(this, { page, text, replaces, was: text });
  }

  /** Whether the daemon has yet to answer for the latest change. */
  get isPending() {
    return this.#checkedVersion !== this.#version;
  }

  get isChanged() {
    return this.#edits.length > 0 || this.text !== this.was;
  }

  at = (path) => find(this.fields, path) ?? undefined;
  /** The value as it is written in YAML, with any quotes that its type needs. */
  literalAt = (path) => find(this.literals, path) ?? undefined;

  /** `change` is "text" for exactly this text, "value" for what it means in YAML, or "remove". */
  type(path, text, change) {
    this.#touched.add(id(path));
    this.#edit({ path, text, change }, () => (change === "remove" ? undefined : text), CHECK_AFTER_MS);
  }

  /** Without a value, the key or item is removed. */
  set(path, value) {
    const change = value === undefined ? "remove" : "value";
    this.#edit({ path, change, text: JSON.stringify(value) }, () => value);
  }

  append(path, item) {
    this.#edit({ path, change: "append", text: JSON.stringify(item) }, (items) => [...asList(items), item]);
  }

  write(text) {
    this.text = text;
    this.#checkSoon(CHECK_AFTER_MS);
  }

  /** Resolves once the text holds every edit made so far. All callers share one request at a time. */
  check() {
    clearTimeout(this.#timer);
    return (this.#checking ??= this.#catchUp().finally(() => (this.#checking = null)));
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

  async #catchUp() {
    while (this.isPending) {
      const version = this.#version;
      const body = { text: this.text, edits: this.#edits, replaces: this.replaces };
      const { yaml, fields, literals, mistakes, schedule, base } = await this.page.api.post(
        "drafts/check",
        body,
      );
      if (version !== this.#version) continue;
      Object.assign(this, { text: yaml, fields, literals, mistakes, schedule, base });
      this.#edits = [];
      this.#checkedVersion = version;
    }
  }

  // The form shows an edit at once. Otherwise, on a slow link, the next one could aim at an item that has moved.
  #edit(edit, change, delay = 0) {
    this.#edits.push(edit);
    this.fields = changed(this.fields, edit.path, change);
    this.literals = changed(this.literals, edit.path, change);
    this.#checkSoon(delay);
  }

  #checkSoon(delay) {
    const { redraw } = this.page.centre;
    this.#version++;
    clearTimeout(this.#timer);
    // While the daemon does not answer the edits stay, and the frame says so.
    this.#timer = setTimeout(() => this.check().then(redraw, () => {}), delay);
    redraw();
  }
}

/** A copy of `node` in which `change` has replaced the value at the path, or removed it. */
function changed(node, [step, ...rest], change) {
  const inner = rest.length ? changed(node?.[step], rest, change) : change(node?.[step]);
  if (inner === undefined && node?.[step] === undefined) return node;
  if (typeof step === "number")
    return asList(node).toSpliced(step, 1, ...(inner === undefined ? [] : [inner]));
  const copy = { ...(isMapping(node) && node), [step]: inner };
  if (inner === undefined) delete copy[step];
  return copy;
}
