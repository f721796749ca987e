// Whether the node serves, what is wrong, and how much is reused.
import { caller, read } from "./api.js";
import { h } from "./dom.js";
import { DAY_MS, count, daysAgo, duration, percent, plural, reused, sentence, short } from "./format.js";
import { fleetCard } from "./fleet.js";
import { isolationCard, routesOf } from "./isolation.js";
import { live } from "./live.js";
import { card, code, notice, table, tiles } from "./parts.js";
import { byDay, condense, hitRateChart, tierName, tokenChart } from "./trends.js";

const DAYS = 30;
const MOST_ALERTS = 100;

function problemsOf(status, routes) {
  const closed = routes.filter((row) => row.replica.up && !row.open && row.proof !== "pending").length;
  const down = routes.filter((row) => !row.replica.up).length;
  const waived = routes.filter((row) => row.proof === "waived").length;
  return [
    ["bad", "Not serving", status.problem],
    ["bad", "Audit log", status.log.problem],
    ["bad", "Fleet", status.fleet?.problem],
    ...(status.fleet?.nodes ?? []).map((node) => ["warn", `Node ${node.name}`, node.problem]),
    ["bad", "Key tree", status.keys.problem],
    ["bad", "Isolation", closed && `${plural(closed, "route")} closed; the cause is below`],
    ["bad", "Engines", down && `${plural(down, "replica")} down; the cause is below`],
    ["warn", "Isolation", waived && `${plural(waived, "route")} served without a proof`],
    ...status.tiers.map((tier, at) => ["warn", `Tier ${tierName(status.tiers, at)}`, tier.error]),
    ...status.issuers.map((issuer) => ["warn", `Issuer ${issuer.name}`, issuer.problem]),
    ...status.models.flatMap((model) => [
      ...(model.problems ?? []),
      model.replicas.some((replica) => replica.reported?.offload_tier) &&
        "its engine has an offload tier of its own, which is not proven",
    ].map((text) => ["warn", `Model ${model.name}`, text])),
  ].filter(([, , text]) => text);
}

const banner = ([tone, subject, text]) => notice(tone, h("strong", {}, `${subject}. `), sentence(text));

const trafficTiles = ({ total, covers }) => [
  ["Hit rate", percent(reused(total)), `${short(total.cached_tokens)} tokens reused`],
  ["Requests", count(total.requests), `in the last ${covers}`],
];

// In a fleet these are all nodes' alerts.
async function alertTile() {
  const { alerts } = await read("alerts", { limit: MOST_ALERTS });
  const recent = alerts.filter((alert) => Date.now() - Date.parse(alert.time) < DAY_MS).length;
  return ["Alerts", recent === MOST_ALERTS ? `${recent}+` : recent,
    ["in the last day · ", h("a", { href: "#alerts" }, "see them")]];
}

const trafficCharts = (trend) => h("div.columns", {}, hitRateChart(trend), tokenChart(trend));

function refusalCard(refusals) {
  return card({ title: "Refused requests", hint: "Since the node started" }, table(refusals, [
    ["Code", (row) => code(row.code)],
    ["Latest cause", (row) => sentence(row.cause), "prose"],
    ["Count", (row) => count(row.count), "number"],
  ]));
}

async function drawNode() {
  const [status, history, alerts] = await Promise.all([read("status"), read("history", {}), alertTile()]);
  const trend = condense(history);
  const routes = routesOf(status.models);
  const problems = problemsOf(status, routes);
  const caching = routes.filter((row) => row.proof !== "no-cache");
  const isolated = caching.filter((row) => row.open && row.proof === "isolated").length;
  const fine = ["good", "Serving", `kvseal ${status.version} has been up for ${duration(status.uptime_s)}`];
  return [
    (problems.length ? problems : [fine]).map(banner),
    tiles(
      ["Isolated routes", `${isolated} of ${caching.length}`, `on ${plural(status.models.length, "model")}`],
      ...trafficTiles(trend), alerts),
    trafficCharts(trend),
    isolationCard(routes),
    status.fleet && fleetCard(status.fleet),
    status.gateway.refusals.length > 0 && refusalCard(status.gateway.refusals),
  ];
}

// The node's own figures speak of every org, so one org gets its usage instead.
async function drawOrg() {
  const [status, usage, tenants, alerts] = await Promise.all([
    read("status"), read("usage", { by: "day", from: daysAgo(DAYS - 1) }), read("tenants/list", {}), alertTile()]);
  const trend = byDay(usage, DAYS);
  return [
    banner(status.healthy ? ["good", "Serving", `kvseal ${status.version} is taking requests`]
      : ["bad", "Not serving", "an operator can see why"]),
    tiles(["Projects", count(tenants.projects_total), h("a", { href: "#tenants" }, "see them")],
      ...trafficTiles(trend), alerts),
    trafficCharts(trend),
  ];
}

export default {
  title: "Overview",
  summary: "Health, isolation and reuse.",
  icon: "M12 3l8 3v6c0 4.5-3.2 7.8-8 9c-4.8-1.2-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  draw: () => live(caller.seesNode ? drawNode : drawOrg, { repeat: true }),
};
