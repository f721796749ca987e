// Whether wider reuse would pay in a project.
import { read } from "./api.js";
import { count, decimal, percent } from "./format.js";
import { inform } from "./forms.js";
import { badge, empty, facts, scope, small, table } from "./parts.js";

function verdict({ advice, critical_share }, least) {
  const share = () => `${+(100 * critical_share).toPrecision(3)}%`;
  switch (advice) {
    case "too-little-data": return `Too little data: advice needs ${count(least)} measured requests.`;
    case "no-gain": return "It would gain nothing.";
    case "set-leak-loss": return "To weigh that, an operator must set the rule leak_loss.";
    case "always-pays": return "It pays at any share of adversaries.";
    default: return `It pays while adversaries send less than ${share()} of the requests.`;
  }
}

export const showAdvice = (name) => inform("Would wider reuse pay?", async () => {
  const { projects: [project], least_requests } = await read("advice", { scope: name });
  return [
    facts(
      ["Project", scope(name)],
      ["Reuse now", badge(project.reuse)],
      ["Requests measured", count(project.requests)],
      ["Loss per leak", project.leak_loss ? `${count(project.leak_loss)} tokens` : "not set"],
      ["Attacks stopped", percent(project.detection_rate)]),
    table(project.wider, [
      ["Reuse", (row) => badge(row.reuse)],
      ["Would save", (row) => [percent(row.gain_share), small(`${decimal(row.gain)} tokens a request`)], "number"],
      ["Advice", (row) => verdict(row, least_requests), "prose"],
    ], empty("No reuse is wider")),
  ];
});
