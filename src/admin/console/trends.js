// The charts of the node's history and of daily usage.
import { chart } from "./chart.js";
import { bytes, clock, count, daysAgo, duration, moment, percent, ratio, reused, short, sum } from "./format.js";
import { body, card } from "./parts.js";

const MOST_POINTS = 60;

function merge(points) {
  const total = (name) => sum(points, (point) => point[name]);
  const tier = ({ used }, at) => ({
    used,
    hits: sum(points, (point) => point.tiers[at].hits),
    misses: sum(points, (point) => point.tiers[at].misses),
  });
  const { time, tiers } = points.at(-1);
  return { time, tiers: tiers.map(tier), requests: total("requests"),
    prompt_tokens: total("prompt_tokens"), cached_tokens: total("cached_tokens") };
}

// Merges the server's steps into as many as a chart can show apart.
export function condense({ step_s, points }) {
  const size = Math.ceil(points.length / MOST_POINTS);
  const merged = [];
  for (let end = points.length; end > 0; end -= size)
    merged.unshift(merge(points.slice(Math.max(0, end - size), end)));
  const label = ({ time }) => (step_s < 60 ? clock(time) : moment(time).slice(5, 16));
  return { points: merged, step: duration(size * step_s), total: merge(points),
    covers: duration(points.length * step_s), label };
}

// The same shape from usage by day, with the idle days filled in.
export function byDay(usage, days) {
  const rows = new Map(usage.usage.map((row) => [row.day, row]));
  const idle = (day) => ({ day, requests: 0, prompt_tokens: 0, cached_tokens: 0 });
  const points = Array.from({ length: days }, (_, at) => daysAgo(days - 1 - at))
    .map((day) => rows.get(day) ?? idle(day));
  return { points, step: "1 day", total: usage.total, covers: `${days} days`, label: (point) => point.day };
}

const plot = (title, hint, { points, label }, options) =>
  card({ title, hint }, body(chart({ title, points, label, ...options })));

export const hitRateChart = (trend) =>
  plot("Hit rate", "Share of prompt tokens that came from the cache", trend,
    { series: [["Reused", reused]], format: percent, top: 1 });

export const tokenChart = (trend) =>
  plot("Prompt tokens", `Each bar is ${trend.step}`, trend, {
    series: [["Reused", (point) => point.cached_tokens],
      ["Computed", (point) => point.prompt_tokens - point.cached_tokens]],
    format: count, tick: short, asBars: true,
  });

// Two tiers of one type are told apart by their place.
export const tierName = (tiers, at) =>
  tiers.filter(({ type }) => type === tiers[at].type).length > 1 ? `${tiers[at].type} ${at}` : tiers[at].type;

const eachTier = (tiers, pick) =>
  tiers.map((_, at) => [tierName(tiers, at), (point) => pick(point.tiers[at])]);

export const tierUseChart = (trend, tiers) =>
  plot("Tier use", "Sealed blocks held", trend,
    { series: eachTier(tiers, (tier) => tier.used), format: bytes, base: 1024 });

export const tierHitChart = (trend, tiers) =>
  plot("Tier hit rate", "Share of lookups that found their block", trend, {
    series: eachTier(tiers, (tier) => ratio(tier.hits, tier.hits + tier.misses)),
    format: percent, top: 1,
  });
