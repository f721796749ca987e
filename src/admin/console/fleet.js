// The nodes of a fleet, as this one sees them.
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, card, small, table } from "./parts.js";

const TONES = { live: "good", lapsed: "bad" };

export const fleetCard = (fleet) =>
  card({ title: "Nodes", hint: "The rest of this page is about this node alone" }, table(fleet.nodes, [
    ["Node", (node) => [h("strong", {}, node.name), node.name === fleet.node && small("this node")], "name"],
    ["State", (node) => badge(node.state, TONES[node.state])],
    ["Version", (node) => node.version],
    ["Settings", (node) => (node.settings_differ ? badge("differ", "warn") : "the same")],
    ["Changes behind", (node) => count(node.lag), "number"],
  ]));
