import { Draft } from "../editor/draft.js";
import { mistakeLines, otherMistakes } from "../editor/fields.js";
import { promptForm, ruleForm, scheduleWords } from "../editor/form.js";
import { PRESETS } from "../editor/kinds.js";
import { Trials } from "../editor/trials.js";
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { callout, segments } from "../parts/basics.js";
import { button, toast } from "../parts/feedback.js";
import { heading } from "../parts/heading.js";

export async function load(page) {
  if (page.data) return page.data;
  const rule = page.subject ? await page.api.get(path`rules/${page.subject}`) : null;
  const draft = new Draft(page, rule?.yaml ?? PRESETS[page.query.preset] ?? PRESETS.webhook, rule?.name);
  await draft.check();
  const trials = new Trials(draft, () => isValid(page));
  const asPrompt = !rule && page.query.preset === "prompt";
  return { rule, draft, trials, tab: "form", asPrompt, isUnsaved: () => draft.isChanged };
}

export function view(page) {
  const { rule, draft, trials, tab, asPrompt } = page.data;
  const back = rule ? [rule.name, path`#/rules/${rule.name}`] : [t("Rules"), "#/rules"];
  const title = rule ? t("Edit {name}", rule) : asPrompt ? t("Schedule a prompt") : t("New rule");
  const tabs = segments(
    t("Editor"),
    [
      ["form", t("Form")],
      ["yaml", "YAML"],
    ],
    tab,
    (chosen) => showTab(page, chosen),
  );
  draft.begin();
  const form = () => [(asPrompt ? promptForm : ruleForm)(draft), h("div.rest", otherMistakes(draft, []))];
  return [
    heading({ title, back, buttons: !asPrompt && tabs }),
    rule?.origin === "agent" &&
      callout(
        "plain",
        "shield",
        t("An agent defined this rule. Your edit keeps its folder, session and sandbox."),
      ),
    h(
      "div.columns.loose.editing",
      h(
        "div.card.editor",
        h("div", { key: tab }, tab === "form" ? form() : yamlTab(draft)),
        h(
          "footer.buttons",
          button({ label: t("Cancel") }, () => (location.hash = back[1])),
          button({ label: t("Save"), look: "primary" }, () => save(page)),
        ),
      ),
      trials.view(),
    ),
  ];
}

function yamlTab(draft) {
  const mistakes = draft.mistakes.map(({ line, message }) => ({
    message: line ? t("Line {line}: {message}", { line, message }) : message,
  }));
  const oninput = (event) => draft.write(event.target.value);
  const lines = draft.text.split("\n");
  const number = (_, index) =>
    h("div", { class: draft.mistakes.some(({ line }) => line === index + 1) && "wrong" }, index + 1);
  const text = {
    value: draft.text,
    oninput,
    rows: Math.max(lines.length + 1, 14),
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
  };
  return h(
    "div.stack.yaml",
    h(
      "div.numbered",
      h("div.numbers", { "aria-hidden": true }, lines.map(number)),
      h("textarea.mono", {
        ...text,
        "aria-label": t("The rule as YAML"),
        "aria-invalid": mistakes.length > 0,
        "aria-describedby": "yaml-mistakes",
      }),
    ),
    mistakeLines(mistakes, "yaml-mistakes"),
    scheduleWords(draft),
  );
}

async function showTab(page, tab) {
  const { draft } = page.data;
  try {
    await draft.check();
    if (tab === "form" && !draft.fields)
      throw new Error(t("Correct the YAML first; the form cannot show it as it is."));
    page.data.tab = tab;
  } catch (error) {
    toast(error.message, "bad");
  }
  page.centre.redraw();
}

async function isValid({ data: { draft }, centre }) {
  await draft.check();
  draft.submitted = true;
  centre.redraw();
  document.querySelector(".mistakes p")?.scrollIntoView({ block: "center" });
  document.querySelector("[aria-invalid=true]")?.focus();
  if (draft.mistakes.length)
    toast(t("The rule has {n} mistake.|The rule has {n} mistakes.", { n: draft.mistakes.length }), "bad");
  return !draft.mistakes.length;
}

async function save(page) {
  if (!(await isValid(page))) return;
  const { text, replaces, was, fields } = page.data.draft;
  const saved = await (page.data.asPrompt
    ? page.api.post("tasks", taskOf(fields))
    : page.api.post("drafts/save", { text, replaces, was }));
  toast(t("Saved {name}", saved));
  page.data.isUnsaved = () => false;
  location.hash = path`#/rules/${saved.name}`;
}

function taskOf({ description, source: { cron, at, timezone }, actions: [action] }) {
  return { prompt: action.text, description, cron, at, time_zone: timezone };
}
