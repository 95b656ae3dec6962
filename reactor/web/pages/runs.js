import { Refused, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { failures, statuses } from "../lib/labels.js";
import { t } from "../lib/language.js";
import { empty, searchBox, select } from "../parts/basics.js";
import { button } from "../parts/feedback.js";
import { heading, linkButton } from "../parts/heading.js";
import { runTable } from "../parts/run-table.js";
import { PAGE_SIZE, pager } from "../parts/table.js";

export async function load({ api, query: { rule = "", status, failure, before } }) {
  const none = (error) => (error instanceof Refused && error.status === 404 ? [] : Promise.reject(error));
  const [runs, named] = await Promise.all([
    api.get("runs", { rule: rule.trim(), status, failure, before, limit: PAGE_SIZE + 1 }).catch(none),
    rule ? api.get("rules", { search: rule.trim(), limit: 8 }) : [],
  ]);
  return { runs, names: named.map((each) => each.name) };
}

export function view(page) {
  const { rule = "", status = "", failure = "", before } = page.query;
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
  const retryAll = () =>
    page.change(path`rules/${rule.trim()}/retry`, t("Retrying {id}", { id: rule }), { status });
  const buttons =
    rule &&
    status === "blocked" &&
    runs.length > 0 &&
    button({ label: t("Retry all"), picture: "retry" }, retryAll);
  return [
    heading({ title: t("Runs"), lede: t("Newest first. Each keeps its event and its trace."), buttons }),
    h(
      "div.filters",
      searchBox(t("A rule's name"), rule, (text) => page.filter({ rule: text, before: null })),
      choice(
        "status",
        t("Status"),
        t("Any status"),
        status,
        Object.entries(statuses()).map(([name, [label]]) => [name, label]),
      ),
      choice("failure", t("Failure class"), t("Any failure class"), failure, Object.entries(failures())),
    ),
    h("section.card", runs.length ? runTable(runs) : nothing(page, rule || status || failure)),
    pager(
      before && [t("Newest"), page.link({ before: null })],
      page.data.runs.length > PAGE_SIZE && [t("Older"), page.link({ before: runs.at(-1).id })],
    ),
  ];
}

function nothing(page, filtered) {
  if (!filtered) {
    const lesson = t(
      "A run begins when an event meets a rule's conditions. A rule's page says why it has not fired.",
    );
    return empty("runs", t("No runs yet"), h("p", lesson), linkButton(t("Go to the rules"), "#/rules"));
  }
  const others = page.data.names.filter((name) => name !== page.query.rule);
  return empty(
    "search",
    t("No run matches"),
    h(
      "p",
      others.length ? t("Did you mean one of these rules?") : t("Try another rule, status or failure class."),
    ),
    h(
      "div.buttons",
      others.map((name) => linkButton(name, page.link({ rule: name }))),
    ),
  );
}
