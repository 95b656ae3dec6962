// The daemon's own names in the reader's words, each with its tone and icon.

import { t } from "./language.js";

export const statuses = () => ({
  queued: [t("Queued"), "plain", "clock"],
  "awaiting-approval": [t("Awaiting approval"), "warn", "shield"],
  running: [t("Running"), "accent", "spinner"],
  verifying: [t("Verifying"), "accent", "spinner"],
  succeeded: [t("Succeeded"), "good", "check"],
  failed: [t("Failed"), "bad", "cross"],
  blocked: [t("Blocked"), "warn", "ban"],
  cancelled: [t("Cancelled"), "plain", "minus"],
});

export const states = () => ({
  active: [t("Active"), "good", "dot"],
  paused: [t("Paused"), "plain", "pause"],
  disabled: [t("Disabled"), "plain", "minus"],
  unconfirmed: [t("To confirm"), "warn", "shield"],
  suggested: [t("Suggested"), "accent", "spark"],
});

export const changeStates = () => ({
  kept: [t("Kept, and not applied"), "warn", "pause"],
  applied: [t("Applied"), "good", "check"],
  published: [t("Published"), "good", "leave"],
  undone: [t("Undone"), "plain", "undo"],
});

export const failures = () => ({
  transient: t("Transient"),
  repairable: t("Repairable"),
  dangerous: t("Dangerous"),
});

export const reasons = () => ({
  cooldown: t("Cooldown"),
  overlap: t("Overlap"),
  superseded: t("Superseded"),
  budget: t("Budget"),
  preflight: t("Preflight"),
  rejected: t("Rejected"),
  expired: t("Expired"),
  inactive: t("Outside its hours"),
  loop: t("Loop"),
  closed: t("Conversation closed"),
  paused: t("Paused"),
  withdrawn: t("Withdrawn"),
  items: t("List refused"),
});

export const sources = () => ({
  cron: [t("Schedule"), "clock"],
  webhook: [t("Webhook"), "bolt"],
  "http-poll": [t("HTTP poll"), "globe"],
  "file-watch": [t("File watch"), "file"],
  command: [t("Command"), "terminal"],
  run: [t("Another rule"), "link"],
});

export const steps = () => ({
  event: [t("Event"), "bolt"],
  condition: [t("Condition"), "filter"],
  guard: [t("Guard"), "shield"],
  approval: [t("Approval"), "person"],
  preflight: [t("Preflight"), "rules"],
  action: [t("Action"), "play"],
  model: [t("Model"), "spark"],
  tool: [t("Tool"), "terminal"],
  network: [t("Host refused"), "shield"],
  check: [t("Check"), "check"],
  change: [t("Change"), "edit"],
  retry: [t("Retry"), "retry"],
  result: [t("Result"), "flag"],
});

/** For the reasons and failures whose name says too little. */
export const meaningOf = (run) =>
  ({
    paused: t("It matched while its rule was paused, so it did not start."),
    withdrawn: t("Its match ended before it could start."),
    items: t("The list of for_each was refused, so no item got a run."),
    dangerous: t("It hit a limit or a policy, so Reactor does not retry it by itself."),
  })[run.reason ?? run.failure];

/** A plugin's kind goes by its own name. */
export const sourceOf = (kind) => sources()[kind] ?? [kind, "bolt"];

export const causeOf = (run) => failures()[run.failure] ?? reasons()[run.reason] ?? run.reason;
