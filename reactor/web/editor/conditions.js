// The form's conditions: those of the rule, with how often they fire, and the `when` of an action.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout } from "../parts/basics.js";
import { button } from "../parts/feedback.js";
import { asList, isMapping } from "./draft.js";
import { choiceField, foldedFields, keyFields, listFields, onlyInYaml, textField } from "./fields.js";

const GROUPS = ["all", "any", "not"];
const REMEMBERING = ["changed", "increased", "decreased", "added"];
const VALUELESS = ["exists", ...REMEMBERING];
const NUMERIC = ["eq", "ne", "gt", "gte", "lt", "lte", "in", "increased", "decreased"];

const operators = () => [
  ["eq", t("is")],
  ["ne", t("is not")],
  ["gt", t("is above")],
  ["gte", t("is at least")],
  ["lt", t("is below")],
  ["lte", t("is at most")],
  ["in", t("is one of")],
  ["contains", t("contains")],
  ["matches", t("matches the pattern")],
  ["exists", t("exists")],
  ["changed", t("has changed")],
  ["increased", t("has increased")],
  ["decreased", t("has decreased")],
  ["added", t("has new items")],
];

/** Whether any of the conditions compares a reading with the one before. */
export function remembers(conditions) {
  const inGroups = (each) => GROUPS.some((group) => remembers(each?.[group]));
  return asList(conditions).some((each) => REMEMBERING.includes(each?.op) || inGroups(each));
}

export function ruleConditions(draft) {
  const triggers = [
    ["every", t("At every event that matches")],
    ["edge", t("Only when the match begins")],
  ];
  const rare = {
    for: { label: t("The match must last"), placeholder: "10m", mono: true },
    for_each: { label: t("One run for each item of"), placeholder: "$.items", mono: true },
  };
  return [
    conditionList(draft, ["conditions"], operators(), "$.status"),
    h("div.fields", choiceField(draft, ["trigger"], { label: t("Fire"), choices: triggers })),
    repeatWarning(draft),
    foldedFields(draft, "pattern", t("More options"), h("div.fields", keyFields(draft, [], rare))),
  ];
}

export function actionConditions(draft, path) {
  const choices = operators().filter(([op]) => !REMEMBERING.includes(op));
  const list = conditionList(draft, [...path, "when"], choices, "$.payload.status");
  return foldedFields(draft, `${path} when`, t("Run it only if…"), list);
}

function repeatWarning(draft) {
  const { source, conditions, trigger } = draft.fields;
  const polls = source?.kind === "http-poll" || (source?.kind === "command" && source.stream !== "true");
  const hasPattern = trigger === "edge" || ["for", "count", "silence"].some((key) => key in draft.fields);
  if (!polls || hasPattern || remembers(conditions)) return null;
  if (!asList(conditions).length)
    return callout("warn", "alert", t("With no condition, this poll fires at every reading."));
  return callout(
    "warn",
    "alert",
    h("p", t("This poll fires again at every reading, for as long as the conditions hold.")),
    button({ label: t("Fire only when the match begins") }, () => draft.set(["trigger"], "edge")),
  );
}

function conditionList(draft, path, choices, placeholder) {
  const options = { add: t("Add a condition"), blank: { op: "eq" } };
  return listFields(draft, path, options, (at) => condition(draft, at, choices, placeholder));
}

function condition(draft, path, choices, placeholder) {
  const leaf = draft.at(path) ?? {};
  if (!isMapping(leaf)) return onlyInYaml();
  const group = GROUPS.find((key) => key in leaf);
  if (group) {
    const title = { all: t("All of these"), any: t("Any of these"), not: t("Not") }[group];
    return h(
      "div.stack.group",
      h("strong", title),
      conditionList(draft, [...path, group], choices, placeholder),
    );
  }
  function choose(op) {
    draft.set([...path, "op"], op);
    if (VALUELESS.includes(op)) draft.set([...path, "value"]);
    if (!NUMERIC.includes(op)) draft.set([...path, "decimal"]);
    if (op !== "added") draft.set([...path, "by"]);
  }
  const [key, label] = "meta" in leaf ? ["meta", t("Field of the meta")] : ["field", t("Field")];
  const decimals = [
    [".", "1,299.00"],
    [",", "1.299,00"],
  ];
  const rare = {
    extract: { label: t("First pick out, by a pattern"), placeholder: "(\\d+)%", mono: true },
    ...(NUMERIC.includes(leaf.op) && { decimal: { label: t("Numbers look like"), choices: decimals } }),
    ...(leaf.op === "added" && { by: { label: t("An item's id"), placeholder: "$.id", mono: true } }),
  };
  return [
    textField(draft, [...path, key], { label, placeholder, mono: true, kept: key === "meta" }),
    choiceField(draft, [...path, "op"], { label: t("Test"), choices, choose }),
    ("value" in leaf || !VALUELESS.includes(leaf.op)) &&
      textField(draft, [...path, "value"], { label: t("Value"), typed: true, mono: true }),
    foldedFields(draft, `${path} more`, t("More options"), h("div.fields", keyFields(draft, path, rare))),
  ];
}
