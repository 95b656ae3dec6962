// What a run has changed: its diff, where it went, and the buttons that apply or undo it.

import { Refused, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changeStates } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { badge, callout, outsideLink, segments } from "./basics.js";
import { code, exact, folded } from "./code.js";
import { fileDiff } from "./diff.js";
import { button, confirmed } from "./feedback.js";

const FILES_AT_ONCE = 100;
const PULL_REQUEST = /^(https?:\/\/.+)\/(pull|pulls|-\/merge_requests)\/\d+$/;
const BRANCH_PATHS = { pull: "tree", pulls: "src/branch", "-/merge_requests": "-/tree" };

/** The first files of the change, or why they cannot be shown. It asks once for each state of a change. */
export function loadChange(page, run, step) {
  const version = [run.id, step, run.trace.filter(({ kind }) => kind === "change").length].join(" ");
  const failed = (error) => {
    if (error instanceof Refused && error.status !== 401) return { problem: error.message };
    page.changes.delete(version);
    throw error;
  };
  page.changes ??= new Map();
  if (!page.changes.has(version)) {
    const reply = page.api.get(path`runs/${run.id}/files`, { step });
    page.changes.set(
      version,
      reply.then((change) => ({ ...change, version }), failed),
    );
  }
  return page.changes.get(version);
}

export function changedFiles(page, run, change) {
  const { files, count, commits, step, version } = change;
  const fetchFiles = async (offset, options) => {
    const reply = await page.api.get(path`runs/${run.id}/files`, { step, offset, ...options });
    files.splice(offset, reply.files.length, ...reply.files);
    page.centre.redraw();
  };
  const entry = (file, index) =>
    fileDiff(file, {
      key: `${version} ${index}`,
      unfold: () => fetchFiles(index, { limit: 1, fold: "false" }),
      lacking: change.files_without_original.includes(file.path),
    });
  return h(
    "div.diffs",
    commits.length > 0 &&
      folded(t("{n} commit|{n} commits", { n: commits.length }), code(commits.join("\n"))),
    files.map(entry),
    files.length < count &&
      h(
        "div.diff-note",
        t("{a} of {b} files are shown.", { a: files.length, b: count }),
        button({ label: t("Show more") }, () => fetchFiles(files.length, { limit: FILES_AT_ONCE })),
      ),
  );
}

export function changeCard(page, run, change) {
  if (change.problem) return callout("plain", "edit", exact(change.problem));
  const all = [change, ...change.other_changes];
  const steps = all
    .map(({ step }) => step)
    .sort((a, b) => (b === "work") - (a === "work") || a.localeCompare(b));
  const options = steps.map((step) => [step, step === "work" ? t("The agent") : step]);
  const buttons = run.finished_at && [
    all.some(({ state }) => state === "applied") && undoButton(page, run),
    ["kept", "undone"].includes(change.state) && applyButton(page, run, change.step),
  ];
  return h(
    "section.card.change",
    h(
      "header",
      h(
        "div.title",
        h("h2", t("Change")),
        badge(stateOf(run, change)),
        h("span.muted", change.words),
      ),
      h("div.buttons", buttons),
    ),
    h(
      "div.padded.stack",
      all.length > 1 &&
        h(
          "div",
          segments(t("Step"), options, change.step, (step) => page.filter({ step })),
        ),
      changedFiles(page, run, change),
    ),
  );
}

// A change stays kept until its pull request is open, even if its branch has been pushed.
function stateOf(run, { step, state }) {
  const isOnlyPushed = step === "work" && state === "kept" && run.branch;
  return isOnlyPushed ? [t("Pushed, with no pull request"), "warn", "pause"] : changeStates()[state];
}

function applyButton(page, run, step) {
  const target = path`runs/${run.id}/apply`;
  return button({ label: t("Apply"), picture: "check", look: "primary" }, async () => {
    const { words, to, warnings, fingerprint } = await page.api.get(target, { step });
    const consequence = [
      exact(t("{change} will go to {place}.", { change: words, place: to })),
      warnings.map((warning) => h("span.warning.toned.warn", exact(warning))),
    ];
    if (await confirmed(t("Apply this change?"), consequence, t("Apply"), t("Not now")))
      await page.change(target, (done) => changeStates()[done.change_state][0], { step, fingerprint });
  });
}

function undoButton(page, run) {
  const target = path`runs/${run.id}/undo`;
  return button({ label: t("Undo"), picture: "undo" }, async () => {
    const { changes } = await page.api.get(target);
    const values = { change: changes.map(({ words }) => words).join("; "), place: changes[0].folder };
    const consequence = exact(t("{change} will be taken back in {place}.", values));
    if (await confirmed(t("Undo this change?"), consequence, t("Undo")))
      await page.change(target, t("Undone"));
  });
}

/** The address of a branch is known only from that of its pull request. */
export function branchLink({ branch, pull_request: request }) {
  const [, repository, kind] = PULL_REQUEST.exec(request ?? "") ?? [];
  const name = branch.split("/").map(encodeURIComponent).join("/");
  return outsideLink(branch, repository && `${repository}/${BRANCH_PATHS[kind]}/${name}`);
}
