// The kinds that the form offers, each with its usual keys and its rarer ones. All others are in the YAML tab.

import { sources } from "../lib/labels.js";
import { t } from "../lib/language.js";

const line = (label, placeholder) => ({ label, placeholder, mono: true, wide: true });
const short = (label, placeholder) => ({ label, placeholder, mono: true });
const prose = (label, placeholder) => ({ label, placeholder, lines: 3, wide: true });

export const scheduleKeys = () => ({
  cron: short(t("Cron expression"), "0 9 * * 1-5"),
  timezone: short(t("Time zone"), "Europe/Berlin"),
  every: short(t("Or an interval"), "30m"),
  at: short(t("Or once, at"), "2030-06-01 09:00"),
});

export function sourceKinds() {
  const every = short(t("Interval"), "60s");
  const encoding = short(t("Encoding"), t("found by itself"));
  const formats = [
    ["", t("JSON or text")],
    ["csv", t("A table (CSV)")],
  ];
  const reading = { format: { label: t("Read it as"), choices: formats }, encoding };
  const page = {
    select: short(t("Part of a web page (CSS)"), "#price"),
    pages: { ...short(t("Pages to read"), "1"), typed: true },
  };
  const keys = {
    cron: [scheduleKeys()],
    webhook: [{ path: short(t("Path after /hooks/"), t("the rule's name")) }, { encoding }],
    "http-poll": [
      { every, url: line(t("URL"), "https://example.com/status") },
      { ...reading, ...page },
    ],
    "file-watch": [{ path: line(t("File, folder or glob"), "~/project/deploy.json") }, reading],
    command: [{ every, run: line(t("Command"), "git rev-parse HEAD") }, reading],
    run: [{ rule: { ...short(t("Rule"), "nightly-build"), typed: true } }],
  };
  return Object.fromEntries(
    Object.entries(keys).map(([kind, each]) => [kind, [sources()[kind][0], ...each]]),
  );
}

export function actionKinds() {
  const risks = [
    ["", t("No")],
    ["high", t("Yes")],
  ];
  const sandboxes = [
    ["", t("In it, after an agent")],
    ["off", t("Outside it, as you")],
  ];
  const risk = { label: t("Ask before this action"), choices: risks };
  const own = { shell: { sandbox: { label: t("Sandbox"), choices: sandboxes } } };
  return Object.fromEntries(
    Object.entries(usualActionKeys()).map(([kind, each]) => [kind, [...each, { risk, ...own[kind] }]]),
  );
}

const usualActionKeys = () => ({
  log: [t("Write a log line"), { text: line(t("Text"), "{{ payload.version }}") }],
  shell: [t("Run a command"), { run: line(t("Command"), "./deploy.sh {{ payload.version }}") }],
  webhook: [t("Send a webhook"), { url: line(t("URL"), "{{ env.CHAT_URL }}") }],
  notify: [
    t("Send a message"),
    { to: { ...line(t("Apprise URL"), "{{ env.NOTIFY_URL }}"), typed: true }, text: prose(t("Text")) },
  ],
  prompt: [
    t("Prompt an agent"),
    { session: short(t("Session"), t("a fresh one each time")), text: prose(t("Prompt")) },
  ],
  workflow: [t("Run a workflow"), { name: short(t("Workflow"), "release") }],
});

export const checkKinds = () => ({
  command: [t("A command succeeds"), { run: line(t("Command"), "pytest -q") }],
  "file-exists": [t("A file exists"), { path: short(t("File"), "report.md") }],
  "file-changed": [t("A file was written"), { path: short(t("File"), "report.md") }],
  "file-contains": [
    t("A file contains text"),
    { path: short(t("File"), "report.md"), text: line(t("Text")) },
  ],
  http: [t("A URL answers"), { url: line(t("URL"), "https://example.com/health") }],
});

export const backends = () => [
  ["builtin", t("The built-in agent")],
  ["claude-code", "Claude Code"],
  ["codex", "Codex"],
  ["gemini", "Gemini CLI"],
  ["opencode", "opencode"],
  ["dsh", "DeepSeek Harness"],
  ["acp", t("Another ACP agent")],
];

export const PRESETS = {
  webhook: "name: ''\nsource:\n  kind: webhook\nactions:\n- kind: log\n",
  poll: "name: ''\nsource:\n  kind: http-poll\n  every: 5m\nconditions:\n- field: $.status\n  op: changed\nactions:\n- kind: log\n",
  prompt: "name: cron-new\nsource:\n  kind: cron\n  cron: 0 9 * * 1-5\nactions:\n- kind: prompt\n",
};
