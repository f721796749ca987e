// Where the audit budget goes, and what the audits found.
import { read } from "./api.js";
import { count, decimal, duration, percent, plural, sentence } from "./format.js";
import { verdictBadge } from "./isolation.js";
import { live } from "./live.js";
import { card, empty, gauge, notice, projectOf, small, table, tiles, time } from "./parts.js";

const PROJECT = ["Project", (row) => projectOf(row), "name"];

async function load() {
  const plan = await read("audit/plan", {});
  return [
    !plan.budget && notice("warn", "The budget is zero, so no project is audited."),
    tiles(
      ["Budget", plural(plan.budget, "audit"), `in ${duration(plan.period_s)}, on each node`],
      ["Projects", count(plan.projects_total), "in the draw"],
      plan.summary && ["Gain over uniform audits", percent(plan.summary.gain), "less for an adversary to win"],
      plan.summary && ["Gini coefficient", decimal(plan.summary.gini), "0 if all are worth the same"]),
    card({ title: "Plan", hint: "Highest payoff first. Who is being audited now is never shown." }, table(plan.projects, [
      PROJECT,
      ["Value at risk", (row) => count(row.value_at_risk), "number"],
      ["Alerts", (row) => count(row.alerts), "number"],
      ["Payoff to an adversary", (row) => decimal(row.payoff), "number"],
      ["Chance of an audit", (row) => gauge(percent(row.probability), row.probability), "number"],
    ], empty("No projects to audit"))),
    card({ title: "Finished audits", hint: "Newest first" }, table(plan.audits, [
      ["Time (UTC)", (row) => time(row.time)],
      PROJECT,
      ["Verdict", (row) => verdictBadge(row.verdict)],
      ["Evidence", (row) => small(row.evidence && sentence(row.evidence)), "prose"],
      ["Proofs", (row) => count(row.proofs), "number"],
      ["Alerts", (row) => count(row.alerts), "number"],
    ], empty("No audit has finished yet"))),
  ];
}

export default {
  title: "Audit plan",
  summary: "Deep audits go where an adversary would gain most.",
  icon: "M12 3a9 9 0 1 0 .01 0zM12 7.5a4.5 4.5 0 1 0 .01 0zM12 12h.01",
  draw: () => live(load, { repeat: true }),
};
