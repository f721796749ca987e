// What the proofs found for each model, replica and route.
import { h } from "./dom.js";
import { NONE, sentence } from "./format.js";
import { badge, card, code, empty, small, table, time } from "./parts.js";

// A verdict's tone, and what to do about it.
const VERDICTS = {
  isolated: ["good"],
  sampled: ["warn", "Engines behind the router may have gone unproven. Where you can, list them in urls."],
  pending: ["plain"],
  "no-cache": ["plain", "Nothing can leak, and nothing is reused. Turn on the engine's prefix caching."],
  waived: ["warn", "The route is served unproven. Remove proof: off from the model's settings."],
  inconclusive: ["warn", "If this lasts, have the engine report cached tokens, or lighten its load."],
  leaks: ["bad", "Upgrade the engine, or remove the proxy that drops cache_salt. The route opens once a proof passes."],
};

export const verdictBadge = (verdict) => badge(verdict, VERDICTS[verdict]?.[0]);

// One row for each route of a replica that is up, and one for each that is not. Trouble is first.
export function routesOf(models) {
  const rows = models.flatMap((model) => model.replicas.flatMap((replica) =>
    replica.up ? replica.routes.map((route) => ({ model, replica, ...route })) : { model, replica, open: false }));
  return rows.sort((a, b) => a.open - b.open);
}

function explain({ replica, cause, evidence, proof }) {
  if (!replica.up) return sentence(replica.cause);
  const remedy = VERDICTS[proof]?.[1];
  return [small(sentence(evidence || cause || "")), remedy && h("div", {}, h("strong", {}, "Remedy: "), remedy)];
}

function stateOf({ replica, open }) {
  if (!replica.up) return badge("down", "bad");
  return open ? "open" : h("strong", {}, "closed");
}

export function isolationCard(rows) {
  const where = ({ model, replica }) => [
    h("strong", {}, model.name), small(replica.name),
    replica.reserved_for && small("reserved for ", h("bdi", {}, replica.reserved_for))];
  return card(
    { title: "Isolation", hint: "A route opens once its proof shows that one scope hits and another misses" },
    table(rows, [
      ["Model", where, "name"],
      ["Route", (row) => (row.route ? [code(row.route), row.time && small(time(row.time), "\u00a0UTC")] : NONE)],
      ["Proof", (row) => (row.proof ? verdictBadge(row.proof) : NONE)],
      ["State", stateOf],
      ["Finding", explain, "prose"],
    ], empty("No route needs a proof")));
}
