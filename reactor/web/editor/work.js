// The form's work: the actions or the goal, the agent with its workspace, and what follows a run.

import { h } from "../lib/dom.js";
import { t } from "../lib/language.js";
import { segments } from "../parts/basics.js";
import { confirmed } from "../parts/feedback.js";
import { actionConditions } from "./conditions.js";
import { asList, isMapping } from "./draft.js";
import { choiceField, foldedFields, keyFields, kindFields, listFields, textField } from "./fields.js";
import { actionKinds, backends } from "./kinds.js";

const AGENT_KEYS = ["agent", "output", "review", "protect", "publish"];
const FOLLOW_UPS = ["on_success", "on_failure", "on_clear"];

const hasGoal = (draft) => draft.at(["goal"]) !== undefined;
const agentKeys = (draft) => AGENT_KEYS.filter((key) => key in draft.fields);

function mayPrompt(draft, lists) {
  const actions = lists.flatMap((key) => asList(draft.at([key])));
  return actions.some((action) => ["prompt", "workflow"].includes(action?.kind));
}

export function hasAgent(draft) {
  return hasGoal(draft) || mayPrompt(draft, ["actions", ...FOLLOW_UPS]) || agentKeys(draft).length > 0;
}

export function workFields(draft) {
  const mode = hasGoal(draft) ? "goal" : "actions";
  const modes = [
    ["actions", t("Actions")],
    ["goal", t("Goal for an agent")],
  ];
  const goal = {
    label: t("Goal"),
    lines: 4,
    wide: true,
    kept: true,
    hint: t("The agent works in a sandbox, and gets the event as data."),
  };
  const folder = () => h("div.fields", folderField(draft, t("the rule's own folder")));
  return [
    h(
      "div",
      segments(t("Then"), modes, mode, (chosen) => chosen !== mode && switchWork(draft, mode)),
    ),
    mode === "goal" ? h("div.fields", textField(draft, ["goal"], goal)) : actionList(draft, "actions"),
    !hasAgent(draft) && foldedFields(draft, "folder", t("More options"), folder()),
  ];
}

async function switchWork(draft, old) {
  const unused = old === "goal" && !mayPrompt(draft, FOLLOW_UPS) ? agentKeys(draft) : [];
  const written =
    old === "goal"
      ? draft.at(["goal"]) || unused.length
      : asList(draft.at(["actions"])).some((each) => Object.keys(each ?? {}).length > 1);
  const keys = [old, ...unused];
  const loss = t("A rule has actions or a goal, so this is dropped: {keys}", { keys: keys.join(", ") });
  if (written && !(await confirmed(t("Switch?"), loss, t("Switch")))) return;
  for (const key of keys) draft.set([key]);
  if (old === "goal") draft.set(["actions"], [{ kind: "log" }]);
  else draft.set(["goal"], "");
}

function actionList(draft, key) {
  return listFields(draft, [key], { add: t("Add an action"), blank: { kind: "log" } }, (path) => [
    kindFields(draft, path, t("Action"), actionKinds(), ["when", "risk"]),
    actionConditions(draft, path),
  ]);
}

export function followUpFields(draft) {
  const list = (key, summary) => foldedFields(draft, key, summary, actionList(draft, key));
  return [
    list("on_success", t("After a success")),
    list("on_failure", t("After a failure")),
    (draft.at(["trigger"]) === "edge" || "on_clear" in draft.fields) &&
      list("on_clear", t("When the match ends")),
  ];
}

export function agentFields(draft) {
  const reviews = [
    ["", t("Risky changes wait")],
    [true, t("Every change waits")],
    [false, t("No change waits")],
  ];
  const agent = {
    backend: { label: t("Which agent"), choices: backends() },
    model: { label: t("Model"), placeholder: t("the default"), mono: true },
    ...(draft.at(["agent", "backend"]) === "acp" && {
      command: { label: t("Command"), placeholder: "[my-agent, --acp]", typed: true, mono: true, wide: true },
    }),
  };
  const output = {
    label: t("Shape of the result"),
    placeholder: "{severity: [low, high], count: number}",
    hint: t("Later steps read it as run.output."),
    typed: true,
    mono: true,
    wide: true,
  };
  const mode = workspaceMode(draft);
  const mayReview = mode === "copy" || "publish" in draft.fields || "review" in draft.fields;
  return [
    h(
      "div.fields",
      workspaceFields(draft),
      mayReview && choiceField(draft, ["review"], { label: t("Review"), choices: reviews }),
      networkFields(draft),
    ),
    foldedFields(
      draft,
      "agent",
      t("More options"),
      h("div.fields", keyFields(draft, ["agent"], agent), textField(draft, ["output"], output)),
    ),
  ];
}

function folderField(draft, placeholder) {
  const path = isMapping(draft.at(["workspace"])) ? ["workspace", "path"] : ["workspace"];
  return textField(draft, path, { label: t("Folder"), placeholder, mono: true });
}

function workspaceMode(draft) {
  if (draft.at(["workspace", "repo"]) !== undefined) return "repo";
  return String(draft.at(["workspace", "in_place"])) === "true" ? "in-place" : "copy";
}

function workspaceFields(draft) {
  const held = draft.at(["workspace"]);
  const [path, value] = [isMapping(held) ? held.path : held, workspaceMode(draft)];
  const choices = [
    ["copy", t("A copy of a folder")],
    ["repo", t("A fresh clone")],
    ["in-place", t("The folder itself")],
  ];
  const written = { copy: path, repo: { repo: "" }, "in-place": { path, in_place: true } };
  const choose = (chosen) => draft.set(["workspace"], written[chosen]);
  const repo = {
    repo: { label: t("Repository"), placeholder: "https://example.com/app.git", mono: true, kept: true },
    ref: { label: t("Branch or tag"), placeholder: t("the default"), mono: true },
  };
  const branch = {
    label: t("Push its change to the branch"),
    placeholder: t("none: it is only kept"),
    mono: true,
  };
  const hint = value === "in-place" && t("Its changes have no review and no undo.");
  return [
    choiceField(draft, ["workspace", "in_place"], { label: t("It works in"), hint, choices, choose, value }),
    value === "repo"
      ? [keyFields(draft, ["workspace"], repo), keyFields(draft, ["publish"], { branch })]
      : folderField(draft, value === "copy" ? t("a private folder") : "~/project"),
  ];
}

function networkFields(draft) {
  const path = ["agent", "network"];
  const held = draft.at(path) ?? false;
  const value = !Array.isArray(held) && ["true", "false"].includes(String(held)) ? String(held) : "hosts";
  const choices = [
    ["false", t("No network")],
    ["hosts", t("Only some hosts")],
    ["true", t("Any host")],
  ];
  const choose = (chosen) => draft.set(path, { hosts: "", true: true }[chosen]);
  const hosts = { label: t("Hosts"), placeholder: "[pypi.org, github.com]", typed: true, mono: true };
  return [
    choiceField(draft, [...path, "mode"], { label: t("Network"), choices, choose, value }),
    value === "hosts" && textField(draft, path, { ...hosts, wide: true, kept: true }),
  ];
}
