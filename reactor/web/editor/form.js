// The rule as a form, in the order in which it is carried out.

import { h } from "../lib/dom.js";
import { dayAndClock } from "../lib/format.js";
import { language, t } from "../lib/language.js";
import { callout, segments } from "../parts/basics.js";
import { confirmed } from "../parts/feedback.js";
import { cronInChinese } from "../words/cron-zh.js";
import { choiceField, kindFields, listFields, mistakeLines, onlyInYaml, textField } from "./fields.js";
import { VALUELESS, actionKinds, checkKinds, operators, scheduleKeys, sourceKinds } from "./kinds.js";

function section(draft, key, title, hint, ...content) {
  const legend = h("div.legend-text", h("h2", title), h("p.muted", hint));
  return h(
    "section.part",
    { "aria-label": title },
    legend,
    h("div.stack", content, key && mistakeLines(draft.claim([key]))),
  );
}

export function ruleForm(draft) {
  const source = h("div.fields", kindFields(draft, ["source"], t("Source"), sourceKinds()));
  const conditions = { add: t("Add a condition"), blank: "{op: eq}" };
  const checks = { add: t("Add a check"), blank: "{kind: command}" };
  return [
    naming(draft),
    section(
      draft,
      "source",
      t("When this happens"),
      t("Where events come from."),
      source,
      scheduleWords(draft),
    ),
    section(
      draft,
      "conditions",
      t("If"),
      t("All must hold. With none, every event fires."),
      listFields(draft, "conditions", conditions, (path) => condition(draft, path)),
    ),
    section(draft, "actions", t("Then"), t("Fixed steps, or a goal for an agent."), work(draft)),
    section(
      draft,
      "verify",
      t("Verify"),
      t("The run succeeds only if these pass."),
      listFields(draft, "verify", checks, (path) => kindFields(draft, path, t("Check"), checkKinds())),
    ),
    section(draft, "guards", t("Guards"), t("Limits on when and how much it runs."), guards(draft)),
  ];
}

/** A new scheduled prompt, which the daemon names. Once saved, it is edited like any rule. */
export function promptForm(draft) {
  const { cron, at, timezone } = scheduleKeys();
  const schedule = Object.entries({ cron, at, timezone }).map(([key, options]) =>
    textField(draft, ["source", key], options),
  );
  const prompt = textField(draft, ["actions", 0, "text"], {
    label: t("Prompt"),
    lines: 5,
    wide: true,
    placeholder: t("Summarize the project's status"),
  });
  const description = textField(draft, ["description"], { label: t("Description") });
  return [
    section(
      draft,
      "actions",
      t("Ask"),
      t("The answer is the run's result."),
      h("div.fields", prompt, description),
    ),
    section(
      draft,
      "source",
      t("Schedule"),
      t("Repeating, or once."),
      h("div.fields", schedule),
      scheduleWords(draft),
    ),
  ];
}

function naming(draft) {
  const name = textField(draft, ["name"], {
    label: t("Name"),
    placeholder: "release-watch",
    fixed: Boolean(draft.replaces),
    mono: true,
  });
  const description = textField(draft, ["description"], { label: t("Description") });
  return section(draft, null, t("Rule"), t("The name is its id."), h("div.fields", name, description));
}

export function scheduleWords({ schedule }) {
  if (!schedule?.next_times.length) return null;
  const { cron, words, timezone, next_times: times } = schedule;
  const said =
    cron && ((language() === "zh" && cronInChinese(cron)) || words[0].toUpperCase() + words.slice(1));
  return callout(
    "accent",
    "clock",
    h("strong", said ?? t("Next times"), ` (${timezone})`),
    h(
      "ul.times",
      times.map((time) => h("li", dayAndClock(time, timezone))),
    ),
  );
}

function condition(draft, path) {
  const leaf = draft.at(path) ?? {};
  if (typeof leaf !== "object" || ["all", "any", "not"].some((key) => key in leaf)) return onlyInYaml();
  const [op, value] = [
    [...path, "op"],
    [...path, "value"],
  ];
  const choose = (chosen) =>
    draft.restructure([op, chosen], ...(VALUELESS.includes(chosen) ? [[value]] : []));
  const [key, label] = "meta" in leaf ? ["meta", t("Field of the meta")] : ["field", t("Field")];
  return [
    textField(draft, [...path, key], { label, placeholder: "$.status", mono: true }),
    choiceField(draft, op, { label: t("Test") }, operators(), choose),
    ("value" in leaf || !VALUELESS.includes(leaf.op)) &&
      textField(draft, value, { label: t("Value"), typed: true, mono: true }),
  ];
}

function work(draft) {
  const mode = draft.at(["goal"]) !== undefined || draft.at(["actions"]) === undefined ? "goal" : "actions";
  async function choose(chosen) {
    if (chosen === mode) return;
    const written =
      mode === "goal"
        ? draft.at(["goal"])
        : Object.values(draft.at(["actions"])).some((each) => Object.keys(each ?? {}).length > 1);
    const loss = t("A rule has actions or a goal, so what you wrote here is dropped.");
    if (written && !(await confirmed(t("Switch?"), loss, t("Switch")))) return;
    draft.restructure([[mode]], [[chosen], chosen === "goal" ? "''" : "[{kind: log}]"]);
  }
  const goal = {
    label: t("Goal"),
    lines: 4,
    wide: true,
    hint: t("The agent works in a sandbox, and gets the event as data."),
  };
  const actions = { add: t("Add an action"), blank: "{kind: log}" };
  return [
    h(
      "div",
      segments(
        t("Then"),
        [
          ["actions", t("Actions")],
          ["goal", t("Goal for an agent")],
        ],
        mode,
        choose,
      ),
    ),
    mode === "goal"
      ? h(
          "div.fields",
          textField(draft, ["goal"], goal),
          textField(draft, ["workspace"], {
            label: t("Workspace"),
            placeholder: t("a private folder"),
            mono: true,
          }),
        )
      : listFields(draft, "actions", actions, (path) => kindFields(draft, path, t("Action"), actionKinds())),
  ];
}

function guards(draft) {
  const limit = (key, label) =>
    textField(draft, ["guards", "budget", key], { label, typed: true, mono: true });
  return h(
    "div.fields",
    choiceField(draft, ["risk"], { label: t("Approval") }, [
      ["low", t("Not needed")],
      ["high", t("Each run waits for you")],
    ]),
    textField(draft, ["guards", "cooldown"], {
      label: t("Cooldown"),
      placeholder: "10m",
      typed: true,
      mono: true,
    }),
    limit("runs_per_day", t("Runs a day")),
    limit("tokens_per_day", t("Tokens a day")),
  );
}
