// Requests and tokens, by day and by tenant.
import { read } from "./api.js";
import { h } from "./dom.js";
import { count, daysAgo, percent, plural, reused, short } from "./format.js";
import { field, filters, input, select, submit } from "./forms.js";
import { live } from "./live.js";
import { card, empty, gauge, notice, projectOf, shortId, table, tiles } from "./parts.js";
import { byDay, hitRateChart, tokenChart } from "./trends.js";

const PROJECT = ["Project", (row) => projectOf(row), "name"];

// By the value of `by`: its text, and the columns that name a row.
const GROUPS = {
  project: ["Project", PROJECT],
  org: ["Org", ["Org", (row) => projectOf(row), "name"]],
  model: ["Model", ["Model", (row) => row.model, "name"]],
  "project,key": ["Key", PROJECT, ["Key", (row) => shortId(row.key)]],
};

async function load(scope, days, by) {
  const from = daysAgo(days - 1);
  const [daily, { usage, total }] = await Promise.all([
    read("usage", { scope, from, by: "day" }), read("usage", { scope, from, by })]);
  if (!usage.length)
    return h("div.card", {}, empty("No requests", "Nothing was metered in this scope and period."));
  const trend = byDay(daily, days);
  const counter = (heading, name) => [heading, (row) => count(row[name]), "number"];
  const [text, ...names] = GROUPS[by];
  usage.sort((a, b) => b.prompt_tokens - a.prompt_tokens);
  return [
    tiles(
      ["Requests", count(total.requests)],
      ["Prompt tokens", short(total.prompt_tokens)],
      ["Hit rate", percent(reused(total))],
      ["Output tokens", short(total.completion_tokens)]),
    total.unnamed_requests > 0 && notice("warn",
      `${plural(total.unnamed_requests, "request")} named no user, and so cannot be erased by person.`),
    h("div.columns", {}, hitRateChart(trend), tokenChart(trend)),
    card({ title: `By ${text.toLowerCase()}` }, table(usage, [
      ...names,
      counter("Requests", "requests"),
      counter("Prompt tokens", "prompt_tokens"),
      counter("Reused", "cached_tokens"),
      ["Hit rate", (row) => gauge(percent(reused(row)), reused(row)), "number"],
      counter("Output tokens", "completion_tokens"),
    ])),
  ];
}

function draw(preset) {
  const onchange = () => content.reload();
  const within = input({ value: preset.scope, placeholder: "org/project" });
  const days = select([30, 7, 90, 365].map((each) => [each, `Last ${each} days`]), { onchange });
  const by = select(Object.entries(GROUPS).map(([name, [text]]) => [name, text]), { onchange });
  const content = live(() => load(within.value, Number(days.value), by.value));
  return [
    filters(onchange, field("Scope", within), field("Period", days), field("Group by", by), submit("Filter")),
    content,
  ];
}

export default {
  title: "Usage",
  summary: "Metered requests and tokens. A day ends at midnight UTC.",
  icon: "M5 20v-7M12 20V4M19 20V9",
  draw,
};
