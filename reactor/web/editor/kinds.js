// The kinds that the form offers, with the keys that most rules use. All others are in the YAML tab.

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
  const keys = {
    cron: scheduleKeys(),
    webhook: { path: short(t("Path after /hooks/"), t("the rule's name")) },
    "http-poll": { every, url: line(t("URL"), "https://example.com/status") },
    "file-watch": { path: line(t("File, folder or glob"), "~/project/deploy.json") },
    command: { every, run: line(t("Command"), "git rev-parse HEAD") },
    run: { rule: short(t("Rule"), "nightly-build") },
  };
  return Object.fromEntries(Object.entries(keys).map(([kind, each]) => [kind, [sources()[kind][0], each]]));
}

export const actionKinds = () => ({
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

export const operators = () => [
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

export const VALUELESS = ["exists", "changed", "increased", "decreased", "added"];

export const PRESETS = {
  webhook: "name: ''\nsource:\n  kind: webhook\nactions:\n- kind: log\n",
  poll: "name: ''\nsource:\n  kind: http-poll\n  every: 5m\nconditions:\n- field: $.status\n  op: changed\nactions:\n- kind: log\n",
  prompt: "name: cron-new\nsource:\n  kind: cron\n  cron: 0 9 * * 1-5\nactions:\n- kind: prompt\n",
};
