import { Refused, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { failures, statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { empty, searchBox, select } from "../parts/basics.js";
import { button } from "../parts/feedback.js";
import { heading, linkButton } from "../parts/heading.js";
import { retriedNews } from "../parts/run-news.js";
import { runTable } from "../parts/run-table.js";
import { PAGE_SIZE, pager } from "../parts/table.js";

export async function load({ api, query: { rule, status, failure, before, from, to } }) {
  const none = (error) => (error instanceof Refused && error.status === 404 ? [] : Promise.reject(error));
  const period = { since: midnight(from, 0), until: midnight(to, 1) };
  const wanted = { search: rule, status, failure, before, ...period, limit: PAGE_SIZE + 1 };
  return { runs: await api.get("runs", wanted).catch(none) };
}

// In the reader's zone, as the list shows its times.
function midnight(day, daysLater) {
  const time = /^[1-8]\d{3}-\d\d-\d\d$/.test(day) && new Date(`${day}T00:00`).setHours(24 * daysLater);
  return time && new Date(time).toISOString();
}

export function view(page) {
  const { rule = "", status = "", failure = "", before, from = "", to = "" } = page.query;
  const runs = page.data.runs.slice(0, PAGE_SIZE);
  const choice = (key, label, any, value, options) =>
    select(
      {
        "aria-label": label,
        value,
        onchange: (event) => page.filter({ [key]: event.target.value, before: null }),
      },
      [["", any], ...options],
    );
  const day = (key, label, value) => {
    const onchange = (event) => page.filter({ [key]: event.target.value, before: null });
    return h("label.day", h("span.muted", label), h("input", { type: "date", value, onchange }));
  };
  const retryAll = () => page.change(path`rules/${rule.trim()}/retry`, retriedNews, { status });
  // It takes all of the rule's runs with that status, so the list must show no fewer.
  const buttons =
    runs[0]?.rule === rule.trim() &&
    ["blocked", "failed"].includes(status) &&
    !(failure || from || to) &&
    button({ label: t("Retry all"), picture: "retry" }, retryAll);
  return [
    heading({ title: t("Runs"), lede: t("Newest first. Each keeps its event and its trace."), buttons }),
    h(
      "div.filters",
      searchBox(t("Search rules, or a run's id"), rule, (text) => page.filter({ rule: text, before: null })),
      choice(
        "status",
        t("Status"),
        t("Any status"),
        status,
        Object.entries(statuses()).map(([name, [label]]) => [name, label]),
      ),
      choice("failure", t("Failure class"), t("Any failure class"), failure, Object.entries(failures())),
      day("from", t("From"), from),
      day("to", t("To"), to),
    ),
    h("section.card", runs.length ? runTable(runs) : nothing(rule || status || failure || from || to)),
    pager(
      before && [t("Newest"), page.link({ before: null })],
      page.data.runs.length > PAGE_SIZE && [t("Older"), page.link({ before: runs.at(-1).id })],
    ),
  ];
}

function nothing(filtered) {
  if (!filtered) {
    const lesson = t(
      "A run begins when an event meets a rule's conditions. A rule's page says why it has not fired.",
    );
    return empty("runs", t("No runs yet"), h("p", lesson), linkButton(t("Go to the rules"), "#/rules"));
  }
  return empty("search", t("No run matches"), h("p", t("Try fewer words, or other filters.")));
}
