// The nodes of a fleet, as this one sees them.
import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { badge, card, small, table } from "./parts.js";

const TONES = { live: "good", lapsed: "bad" };

export const fleetCard = (fleet) =>
  card({ title: "Nodes", hint: "Proofs, traffic and refusals on this page are this node's alone" }, table(fleet.nodes, [
    ["Node", (node) => [h("strong", {}, node.name), node.name === fleet.node && small("this node")], "name"],
    ["State", (node) => [badge(node.state, TONES[node.state]), node.problem && small(sentence(node.problem))], "prose"],
    ["Version", (node) => node.version],
    ["Changes behind", (node) => count(node.lag), "number"],
  ]));
