// The pieces that views are made of.
import { fill, h, visible } from "./dom.js";
import { count, joinScope, moment, splitScope } from "./format.js";

const PAGE_ROWS = 50;

// A tone is good, warn, bad or plain. The text always says the same as the colour.
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, {}, text);
export const notice = (tone, ...text) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, text);
export const empty = (title, ...advice) => h("p.empty", {}, h("strong", {}, title), advice);
export const code = (text) => h("code", {}, text);
export const small = (...text) => h("small", {}, text);
export const time = (iso) => h("time", { datetime: iso }, moment(iso));
export const shortId = (id) => h("code", { title: id }, id.slice(0, 12));
export const body = (...parts) => h("div.body.stack", {}, parts);

export const gauge = (text, share) =>
  h("span", {}, text, h("meter", { value: share ?? 0, "aria-hidden": "true" }));

// Each name is isolated, so one that runs right to left stays in its place.
export function scope(text, whole = "all orgs") {
  if (!text) return h("span.muted", {}, whole);
  const part = (name, at) => [at > 0 && h("span.slash", {}, "/"), h("bdi", {}, joinScope([name]))];
  return h("span.scope", { title: visible(text) }, splitScope(text).map(part));
}

export const projectOf = (row, whole) => scope(joinScope([row.org, row.project]), whole);

export function card({ title, hint, tools }, ...parts) {
  const heading = h("div", {}, h("h2", {}, title), hint && small(hint));
  const top = h("header.row.spread", {}, heading, tools && h("div.row", {}, tools));
  return h("section.card", { "aria-label": title }, top, parts);
}

// Each is [label, value, note].
export function tiles(...items) {
  const tile = ([label, value, note]) =>
    h("div.card", {}, h("dt", {}, label), h("dd", {}, h("strong", {}, value), small(note)));
  return h("dl.tiles", {}, items.filter(Boolean).map(tile));
}

// Each is [label, value].
export function facts(...items) {
  const pair = ([label, value]) => [h("dt", {}, label), h("dd", {}, value)];
  return h("dl.facts", {}, items.filter(Boolean).map(pair));
}

// A column is [heading, row => content, class]. A long table shows a page of rows, then more.
export function table(rows, columns, ifEmpty, pageRows = PAGE_ROWS) {
  if (!rows.length) return ifEmpty;
  columns = columns.filter(Boolean);
  const heading = ([text, , kind = ""]) =>
    h(`th.${kind}`, { scope: "col" }, text || h("span.unseen", {}, "Actions"));
  const line = (row) =>
    h("tr", { tabindex: -1 },
      columns.map(([text, show, kind = ""]) => h(`td.${kind}`, { "data-label": text }, show(row))));
  const lines = h("tbody");
  const footer = h("div.more.row.spread");
  const showMore = (event) => {
    const from = lines.children.length;
    lines.append(...rows.slice(from, from + pageRows).map(line));
    footer.hidden = lines.children.length === rows.length;
    fill(footer, small(`${count(lines.children.length)} of ${count(rows.length)}`),
      h("button", { type: "button", onclick: showMore }, "Show more"));
    if (event) lines.children[from].focus();
  };
  showMore();
  const head = h("thead", {}, h("tr", {}, columns.map(heading)));
  return h("div.table", {}, h("table", {}, head, lines), footer);
}
