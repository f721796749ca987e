// Hit rates and the tiers over time.
import { read } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, percent, ratio, sentence } from "./format.js";
import { field, filters, select } from "./forms.js";
import { live } from "./live.js";
import { badge, card, empty, gauge, small, table } from "./parts.js";
import { condense, hitRateChart, tierHitChart, tierName, tierUseChart, tokenChart } from "./trends.js";

const TONES = { ok: "good", degraded: "warn", down: "bad" };

function tierCard(tiers) {
  const counter = (heading, name) => [heading, (tier) => count(tier[name]), "number"];
  const name = (tier) => [h("strong", {}, tierName(tiers, tiers.indexOf(tier))), small(tier.path ?? tier.url)];
  return card({ title: "Tiers", hint: "Fastest first, with counts of blocks since the node started" },
    table(tiers, [
      ["Tier", name, "prose"],
      ["State", (tier) => [badge(tier.state, TONES[tier.state]), tier.error && small(sentence(tier.error))]],
      ["Used", ({ used, size }) => gauge(`${bytes(used)} of ${bytes(size)}`, ratio(used, size)), "number"],
      counter("Blocks", "blocks"),
      ["Hit rate", ({ hits, misses }) => percent(ratio(hits, hits + misses)), "number"],
      counter("Written", "writes"),
      counter("Evicted", "evictions"),
      counter("Damaged", "damaged"),
    ], empty("No tiers", "Only the engines' own memory is reused. Add tiers to the settings to keep more.")));
}

function draw() {
  const span = select([["hour", "Last hour"], ["day", "Last day"]], { onchange: () => content.reload() });
  const content = live(async () => {
    const [{ tiers }, history] = await Promise.all([read("status"), read("history", { span: span.value })]);
    const trend = condense(history);
    return [
      h("div.columns", {}, hitRateChart(trend), tokenChart(trend)),
      tiers.length > 0 && h("div.columns", {}, tierHitChart(trend, tiers), tierUseChart(trend, tiers)),
      tierCard(tiers),
    ];
  }, { repeat: true });
  return [filters(content.reload, field("Period", span)), content];
}

export default {
  title: "Cache",
  summary: "What this node reused, and where it keeps it.",
  icon: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 16.5l9 5 9-5",
  needsNode: true,
  draw,
};
