// The rule as a form, in the order in which it is carried out.

import { h } from "../lib/dom.js";
import { distinctTimes } from "../lib/format.js";
import { language, t } from "../lib/language.js";
import { callout } from "../parts/basics.js";
import { cronInChinese } from "../words/cron-zh.js";
import { ruleConditions } from "./conditions.js";
import {
  choiceField,
  foldedFields,
  keyFields,
  kindFields,
  listFields,
  otherMistakes,
  textField,
} from "./fields.js";
import { checkKinds, scheduleKeys, sourceKinds } from "./kinds.js";
import { agentFields, followUpFields, hasAgent, workFields } from "./work.js";

function section(draft, key, title, hint, ...content) {
  const legend = h("div.legend-text", h("h2", title), h("p.muted", hint));
  return h(
    "section.part",
    { key: title, "aria-label": title },
    legend,
    h("div.stack", content, key && otherMistakes(draft, [key])),
  );
}

export function ruleForm(draft) {
  const source = h("div.fields", kindFields(draft, ["source"], t("Source"), sourceKinds()));
  const checks = { add: t("Add a check"), blank: { kind: "command" } };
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
      ruleConditions(draft),
    ),
    section(draft, "actions", t("Then"), t("Fixed steps, or a goal for an agent."), workFields(draft)),
    hasAgent(draft) &&
      section(draft, "agent", t("Agent"), t("Where it works, and what it may reach."), agentFields(draft)),
    section(
      draft,
      "verify",
      t("Verify"),
      t("The run succeeds only if these pass."),
      listFields(draft, ["verify"], checks, (path) => kindFields(draft, path, t("Check"), checkKinds())),
    ),
    section(draft, null, t("Afterwards"), t("Such as a message to you."), followUpFields(draft)),
    section(draft, "guards", t("Guards"), t("Limits on when and how much it runs."), guards(draft)),
  ];
}

/** A new scheduled prompt, which the daemon names. Once saved, it is edited like any rule. */
export function promptForm(draft) {
  const { cron, at, timezone } = scheduleKeys();
  const schedule = keyFields(draft, ["source"], { cron, at, timezone });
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
      distinctTimes(times, timezone).map((time) => h("li", time)),
    ),
  );
}

function guards(draft) {
  const amount = (label, placeholder) => ({ label, placeholder, typed: true, mono: true });
  const risks = [
    ["low", t("Not needed")],
    ["high", t("Each run waits for you")],
  ];
  const budget = { runs_per_day: amount(t("Runs a day")), tokens_per_day: amount(t("Tokens a day")) };
  const overBudget = [
    ["skip", t("Block the run")],
    ["defer", t("Keep one-time events")],
  ];
  return [
    h(
      "div.fields",
      choiceField(draft, ["risk"], { label: t("Approval"), choices: risks }),
      textField(draft, ["guards", "cooldown"], amount(t("Cooldown"), "10m")),
      keyFields(draft, ["guards", "budget"], budget),
    ),
    foldedFields(
      draft,
      "guards",
      t("More options"),
      h(
        "div.fields",
        textField(draft, ["guards", "budget", "cost_per_day"], amount(t("Dollars a day"))),
        choiceField(draft, ["guards", "on_budget"], {
          label: t("When a budget is used up"),
          choices: overBudget,
        }),
      ),
    ),
  ];
}
