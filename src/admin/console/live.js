// A part of a view that loads its content, with its loading and error states.
import { fill, h } from "./dom.js";
import { clock } from "./format.js";
import { button, problem } from "./forms.js";
import { small } from "./parts.js";

const REFRESH_MS = 10_000;

// Redrawing would take the focus, the selection or a chart's cursor from the reader.
function isInUse(element) {
  const selection = getSelection();
  return element.matches(":has(:focus-visible, .chart:hover, details[open])") ||
    document.querySelector("dialog") ||
    (!selection.isCollapsed && selection.containsNode(element, true));
}

// `draw` gives the content, or fails. The result has a method `reload`.
export function live(draw, { repeat = false } = {}) {
  const element = h("div.stack", { tabindex: -1 }, h("p.empty", { role: "status" }, "Loading…"));
  let latest = 0, timer;

  function tick() {
    if (!element.isConnected) return;
    if (document.hidden || isInUse(element)) timer = setTimeout(tick, 1000);
    else element.reload();
  }

  element.reload = async () => {
    const turn = ++latest;
    clearTimeout(timer);
    element.ariaBusy = "true";
    // Old figures go on a failure: "isolated" must not outlast the server that said so.
    const content = await draw().catch((error) =>
      [problem(error), h("div", {}, button("Try again", element.reload))]);
    if (turn !== latest) return;
    if (element.contains(document.activeElement)) element.focus({ preventScroll: true });
    fill(element, content, repeat && small(`As of ${clock(new Date().toISOString())} UTC.`));
    element.ariaBusy = null;
    if (repeat) timer = setTimeout(tick, REFRESH_MS);
  };
  element.reload();
  return element;
}
