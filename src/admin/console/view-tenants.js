// The projects, with who shares a cache in each.
import { showAdvice } from "./advice.js";
import { caller, read } from "./api.js";
import { fill, h } from "./dom.js";
import { count, daysAgo, joinScope, percent, plural, reused, splitScope } from "./format.js";
import { field, filters, inform, input, rowButton } from "./forms.js";
import { live } from "./live.js";
import { badge, card, code, empty, gauge, notice, scope, small, table } from "./parts.js";
import { go } from "./router.js";

const IDLE = { requests: 0, prompt_tokens: 0, cached_tokens: 0 };

const reuseBadge = (reuse) => badge(reuse, ["project", "org"].includes(reuse) ? "warn" : "plain");

function showPolicy(project) {
  inform("Policy in force", async () => {
    const { policy } = await read("policy/show", { scope: project });
    const inherited = ([, rule]) => rule.from === "settings";
    const rules = Object.entries(policy).sort((a, b) => inherited(a) - inherited(b));
    return [scope(project), table(rules, [
      ["Rule", ([name]) => code(name)],
      ["Value", ([, { value, org_limit }]) => [value, org_limit && small(`${org_limit.value} for the org`)], "prose"],
      ["From", ([, rule]) => rule.from],
    ]), small("Change it with ", code("kvseal policy set"), ".")];
  });
}

const actions = ({ scope }) => h("span", {},
  rowButton("Policy", `of ${scope}`, () => showPolicy(scope)),
  rowButton("Advice", `for ${scope}`, () => showAdvice(scope)),
  rowButton("Keys", `of ${scope}`, () => go("keys", { scope })),
  rowButton("Usage", `of ${scope}`, () => go("usage", { scope })),
  rowButton("Log", `of ${scope}`, () => go("log", { scope })));

const projectTable = (projects) => table(projects, [
  ["Project", (row) => scope(row.scope), "name"],
  ["Reuse within", (row) => reuseBadge(row.reuse)],
  ["Scopes", (row) => count(row.scopes), "number"],
  ["Cache keys", (row) => count(row.generations), "number"],
  ["Requests", (row) => count(row.usage.requests), "number"],
  ["Hit rate", (row) => gauge(percent(reused(row.usage)), reused(row.usage)), "number"],
  ["", actions, "actions"],
], empty("No project matches"));

async function load() {
  const [{ projects, projects_total: total }, { usage }] = await Promise.all([
    read("tenants/list", {}), read("usage", { by: "project", from: daysAgo(29) })]);
  const used = new Map(usage.map((row) => [joinScope([row.org, row.project]), row]));
  for (const project of projects) project.usage = used.get(project.scope) ?? IDLE;
  projects.sort((a, b) => b.usage.requests - a.usage.requests);
  if (!total) {
    const advice = caller.mayChange && h("a", { href: "#keys" }, "Create a key");
    return h("div.card", {}, empty("No projects yet", "A project appears with its first key or token. ", advice));
  }

  const list = h("div", {}, projectTable(projects));
  const narrow = () => {
    const wanted = find.value.toLowerCase();
    fill(list, projectTable(projects.filter((row) => row.scope.toLowerCase().includes(wanted))));
  };
  const find = input({ type: "search", oninput: narrow });
  const orgs = new Set(projects.map((row) => splitScope(row.scope)[0])).size;
  return [
    filters(narrow, field("Find a project", find)),
    total > projects.length && notice("warn", `Only ${count(projects.length)} of ${count(total)} are listed.`),
    card({ title: `${plural(projects.length, "project")} in ${plural(orgs, "org")}`,
      hint: "Busiest first, over the last 30 days. Scopes are users and sessions." }, list),
  ];
}

export default {
  title: "Tenants",
  summary: "Projects, and who may reuse whose state in each.",
  icon: "M4 21V4h10v17M14 10h6v11M2 21h20M8 8h2M8 12h2M8 16h2",
  draw: () => live(load),
};
