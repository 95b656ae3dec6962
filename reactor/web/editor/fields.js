// The form's controls, each bound to a path in the draft and showing that path's mistakes.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { select } from "../parts/basics.js";
import { button } from "../parts/feedback.js";

const idOf = (path) => `field-${path.join("-")}`;

export const mistakeLines = (mistakes, id) =>
  h(
    "div.mistakes",
    { id },
    mistakes.map((each) => h("p", each.message)),
  );
export const onlyInYaml = () =>
  h("p.only-yaml", t("Written in a form that only the YAML tab shows. It stays as it is."));

function field(draft, path, { label, hint, wide }, control) {
  const id = idOf(path);
  const mistakes = draft.claim(path);
  const props = { id, "aria-invalid": mistakes.length > 0, "aria-describedby": `${id}-mistakes` };
  return h(
    "div.field",
    { key: id, class: wide && "wide" },
    h("label", { for: id }, label),
    control(props),
    mistakeLines(mistakes, `${id}-mistakes`),
    hint && h("p.hint", hint),
  );
}

/** With `typed`, the text counts as YAML would read it, so that `5` is a number and `[a, b]` a list. */
export function textField(draft, path, options) {
  const { placeholder, lines, typed, mono, fixed } = options;
  const held = draft.at(path) ?? "";
  const value = typed ? asFlow(held) : held;
  const oninput = (event) => draft.type(path, event.target.value, typed ? "value" : "text");
  const props = {
    value,
    placeholder,
    oninput,
    readonly: fixed,
    class: mono && "mono",
    spellcheck: "false",
    autocomplete: "off",
    autocapitalize: "off",
  };
  return field(draft, path, options, (own) => {
    if (typeof value !== "string") return onlyInYaml();
    // An input would drop the line breaks.
    return lines || value.includes("\n")
      ? h("textarea", { ...own, ...props, rows: lines })
      : h("input", { ...own, ...props });
  });
}

function asFlow(value, inner = false) {
  if (Array.isArray(value)) return `[${value.map((each) => asFlow(each, true)).join(", ")}]`;
  if (typeof value !== "string") return JSON.stringify(value);
  return inner && !/^[\p{L}\d_.+-]+$/u.test(value) ? JSON.stringify(value) : value;
}

/** A value that is none of the `choices`, such as a plugin's kind, is offered too. */
export function choiceField(
  draft,
  path,
  options,
  choices,
  choose = (value) => draft.restructure([path, value]),
) {
  const value = String(draft.at(path) ?? choices[0][0]);
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  return field(draft, path, options, (own) =>
    select({ ...own, value, onchange: (event) => choose(event.target.value) }, all),
  );
}

/** A choice of kind and its fields. `kinds` maps each kind to its label and the options of each key. */
export function kindFields(draft, path, label, kinds) {
  const keysOf = (kind) => kinds[kind]?.[1] ?? {};
  const current = draft.at([...path, "kind"]);
  const choose = (kind) => {
    const gone = Object.keys(keysOf(current)).filter((key) => !(key in keysOf(kind)));
    draft.restructure([[...path, "kind"], kind], ...gone.map((key) => [[...path, key]]));
  };
  return [
    choiceField(
      draft,
      [...path, "kind"],
      { label },
      Object.entries(kinds).map(([kind, [name]]) => [kind, name]),
      choose,
    ),
    Object.entries(keysOf(current)).map(([key, options]) => textField(draft, [...path, key], options)),
  ];
}

/** The items of a list, each drawn by `fieldsOf(path)`; `blank` is the YAML of a new one. */
export function listFields(draft, key, { add, blank }, fieldsOf) {
  const items = draft.at([key]) ?? [];
  if (!Array.isArray(items)) return onlyInYaml();
  const item = (_, index) =>
    h(
      "div.item",
      h("div.fields", fieldsOf([key, index]), mistakeLines(draft.claim([key, index]))),
      button({ label: t("Remove"), picture: "cross", name: `${t("Remove")}: ${key} ${index + 1}` }, () =>
        draft.restructure([[key, index]]),
      ),
    );
  return [
    items.map(item),
    h(
      "div",
      button({ label: add, picture: "plus" }, () => draft.restructure([[key, items.length], blank])),
    ),
  ];
}
