// The form's controls, each bound to a path in the draft and showing that path's mistakes.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { select } from "../parts/basics.js";
import { button, confirmed } from "../parts/feedback.js";
import { asList, isMapping } from "./draft.js";

const idOf = (path) => `field-${path.join("-")}`;

export const mistakeLines = (mistakes, id) =>
  h(
    "div.mistakes",
    { id },
    mistakes.map((each) => h("p", each.message)),
  );
export const onlyInYaml = () =>
  h("p.only-yaml", t("Written in a form that only the YAML tab shows. It stays as it is."));

/** The mistakes under `path` that no field has shown. A key that has no field can be removed here. */
export function otherMistakes(draft, path) {
  const line = ({ message, path: at }) => {
    const key = at.at(-1);
    const removable = at.length > path.length && typeof key === "string" && draft.at(at) !== undefined;
    const remove = () => draft.set(at);
    return h("p", message, removable && button({ label: t("Remove {key}", { key }), look: "quiet" }, remove));
  };
  return h("div.mistakes", draft.claim(path).map(line));
}

/** Rarer fields. They are folded until one of them has a value or a mistake. */
export function foldedFields(draft, name, summary, ...content) {
  const inside = h("div.stack", content);
  if (inside.querySelector(".filled, .item, .only-yaml, .mistakes p")) draft.unfolded.add(name);
  return h("details.more", { key: name, open: draft.unfolded.has(name) }, h("summary", summary), inside);
}

function field(draft, path, { label, hint, wide }, control) {
  const id = idOf(path);
  const mistakes = draft.claim(path);
  const props = { id, "aria-invalid": mistakes.length > 0, "aria-describedby": `${id}-mistakes` };
  return h(
    "div.field",
    { key: id, class: [wide && "wide", draft.at(path) !== undefined && "filled"].filter(Boolean).join(" ") },
    h("label", { for: id }, label),
    control(props),
    mistakeLines(mistakes, `${id}-mistakes`),
    hint && h("p.hint", hint),
  );
}

/**
 * With `typed`, the text counts as YAML would read it, so that `5` is a number and `[a, b]` a list.
 * An emptied field loses its key, unless it is `kept`.
 */
export function textField(draft, path, options) {
  const { placeholder, lines, typed, mono, fixed, kept } = options;
  const held = draft.at(path) ?? "";
  const value = typed && !(kept && held === "") ? (draft.literalAt(path) ?? "") : held;
  function oninput({ target: { value: text } }) {
    draft.type(path, text, text === "" && !kept ? "remove" : text && typed ? "value" : "text");
  }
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

/**
 * `choices` are pairs of a value and its label. The first is the default, so choosing it removes the key.
 * A value that is none of them, such as a plugin's kind, is offered too.
 */
export function choiceField(draft, path, options) {
  const { choices, choose = (value) => draft.set(path, value === choices[0][0] ? undefined : value) } =
    options;
  const value = String(options.value ?? draft.at(path) ?? choices[0][0]);
  const all = choices.some(([each]) => String(each) === value) ? choices : [...choices, [value, value]];
  const onchange = (event) => choose(all[event.target.selectedIndex][0]);
  const named = all.map(([each, label]) => [String(each), label]);
  return field(draft, path, options, (own) => select({ ...own, value, onchange }, named));
}

/** A field for each of `keys`, which maps a key under `path` to its options. */
export function keyFields(draft, path, keys) {
  const control = ([key, options]) =>
    (options.choices ? choiceField : textField)(draft, [...path, key], options);
  return Object.entries(keys).map(control);
}

/**
 * A choice of kind and its fields. `kinds` maps each kind to its label, its usual keys and its rarer ones.
 * `shared` names the keys that every kind has.
 */
export function kindFields(draft, path, label, kinds, shared = []) {
  const keysOf = (kind) => ({ ...kinds[kind]?.[1], ...kinds[kind]?.[2] });
  const current = draft.at([...path, "kind"]);
  async function choose(kind) {
    // Two kinds may give one name to different things, as with the `path` of a hook and that of a file.
    const stays = (key) =>
      ["kind", ...shared].includes(key) ||
      (key in keysOf(kind) && keysOf(kind)[key].label === keysOf(current)[key]?.label);
    const gone = Object.keys(isMapping(draft.at(path)) ? draft.at(path) : {}).filter((key) => !stays(key));
    const keys = gone.filter((key) => !(key in keysOf(current))).join(", ");
    const loss = t("These keys belong to the old kind, and are dropped: {keys}", { keys });
    if (keys && !(await confirmed(t("Switch?"), loss, t("Switch")))) return draft.page.centre.redraw();
    draft.set([...path, "kind"], kind);
    for (const key of gone) draft.set([...path, key]);
  }
  const choices = Object.entries(kinds).map(([kind, [name]]) => [kind, name]);
  const [, usual = {}, rare] = kinds[current] ?? [];
  return [
    choiceField(draft, [...path, "kind"], { label, choices, choose }),
    keyFields(draft, path, usual),
    rare && foldedFields(draft, idOf(path), t("More options"), h("div.fields", keyFields(draft, path, rare))),
  ];
}

/** The items of a list, each drawn by `fieldsOf(path)`; `blank` is a new one. */
export function listFields(draft, path, { add, blank }, fieldsOf) {
  const held = draft.at(path);
  const item = (_, index) => {
    const at = Array.isArray(held) ? [...path, index] : path;
    const name = `${t("Remove")}: ${path.at(-1)} ${index + 1}`;
    return h(
      "div.item",
      h("div.fields", fieldsOf(at), otherMistakes(draft, at)),
      button({ label: t("Remove"), picture: "cross", name }, () => draft.set(at)),
    );
  };
  return [
    asList(held).map(item),
    h(
      "div",
      button({ label: add, picture: "plus" }, () => draft.append(path, blank)),
    ),
  ];
}
