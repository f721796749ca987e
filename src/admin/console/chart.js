// A line or bar chart over evenly spaced points. The pointer or the arrow keys read one out.
import { fill, h, svg } from "./dom.js";
import { NONE, sum } from "./format.js";

const HEIGHT = 100;
const COLOURS = 4;
const FEWEST_SLOTS = 8; // so that one bar does not fill the chart

// The least of 2, 4, 6, 8 or 10 times a power of ten, in `base` or its powers, that holds `value`.
function roundUp(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base));
  const decade = 10 ** Math.floor(Math.log10(Math.max(value / unit, 1)));
  return unit * decade * [2, 4, 6, 8, 10].find((step) => unit * decade * step >= value);
}

function bars(values, x, y, floors) {
  const bar = (value, at) =>
    value ? `M${x(at) - 0.4} ${y(floors[at])}V${y(floors[at] + value)}h.8V${y(floors[at])}z` : "";
  return svg("path.bars", { d: values.map(bar).join("") });
}

// A gap breaks the line, and each piece ends in dots, so that a lone value shows.
function line(values, x, y) {
  const has = (at) => (values[at] ?? null) !== null;
  let path = "", dots = "";
  values.forEach((value, at) => {
    if (!has(at)) return;
    path += `${has(at - 1) ? "L" : "M"}${x(at)} ${y(value)}`;
    if (!has(at - 1) || !has(at + 1)) dots += `M${x(at)} ${y(value)}h0`;
  });
  return [svg("path.line", { d: path }), svg("path.dots", { d: dots })];
}

// `series` is a list of [name, point => number or null]. Bars are stacked.
export function chart({ title, points, label, series, format, tick = format, top, base = 10, asBars }) {
  const values = series.map(([, pick]) => points.map(pick));
  const slots = Math.max(points.length, FEWEST_SLOTS);
  const last = points.length - 1;
  const below = (index) => points.map((_, at) => sum(values.slice(0, index), (each) => each[at]));
  top ??= roundUp(Math.max(0, ...(asBars ? below(series.length) : values.flat())), base);
  const x = (at) => slots - points.length + at + 0.5;
  const y = (value) => (HEIGHT * (1 - Math.min(value / top, 1))).toFixed(2);
  const colour = (index) => `series-${index % COLOURS}`;

  const caption = h("figcaption");
  const cursor = svg("path.cursor");
  let chosen = null;
  function choose(at) {
    chosen = at === null ? null : Math.max(0, Math.min(last, at));
    const reading = (index) => (values[index][chosen] === null ? NONE : format(values[index][chosen]));
    cursor.setAttribute("d", chosen === null ? "" : `M${x(chosen)} 0V${HEIGHT}`);
    fill(caption,
      series.map(([name], index) =>
        h(`span.key.${colour(index)}`, {}, name, chosen !== null && h("strong", {}, ` ${reading(index)}`))),
      chosen !== null && h("span.muted", {}, label(points[chosen])));
  }

  function onkeydown(event) {
    const from = chosen ?? last;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    choose(to);
  }

  function onpointermove(event) {
    const box = event.currentTarget.getBoundingClientRect();
    choose(Math.floor(((event.clientX - box.left) / box.width) * slots) - (slots - points.length));
  }

  const plot = svg("svg",
    { viewBox: `0 0 ${slots} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true",
      onpointermove, onpointerleave: () => choose(null) },
    svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((at) => `M0 ${at}H${slots}`).join("") }),
    values.map((each, index) =>
      svg(`g.${colour(index)}`, {}, asBars ? bars(each, x, y, below(index)) : line(each, x, y))),
    cursor);
  const axis = (kind, texts) =>
    h(`div.${kind}`, { "aria-hidden": "true" }, texts.map((text) => h("span", {}, text)));
  const follow = (at) => () => {
    caption.ariaLive = at === null ? null : "polite";
    choose(at);
  };
  choose(null);
  return h("figure.chart",
    { tabindex: 0, "aria-label": `${title}. The arrow keys read out its values.`,
      onkeydown, onfocus: follow(last), onblur: follow(null) },
    caption, axis("y", [top, top / 2, 0].map(tick)), plot,
    axis("x", [slots === points.length && last > 0 ? label(points[0]) : "", label(points[last])]));
}
