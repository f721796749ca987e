// Builds elements. Every string goes in as a text node, never as markup.

// Characters that draw nothing or reorder their neighbours, which could disguise one name as another.
const HIDDEN = /(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

export function visible(text) {
  const hex = (c) => c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return String(text).replace(HIDDEN, (c) => `‹U+${hex(c)}›`);
}

const isAbsent = (value) => value === undefined || value === null || value === false;

// Nested lists are flattened and absent items skipped, so that `condition && part` works.
function nodes(children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child));
  return present.map((child) => (child instanceof Node ? child : visible(child)));
}

export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

function build(element, classes, attributes, children) {
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

// h("button.primary", {onclick}, "Save")
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, children);
}

export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(element, classes, attributes, children);
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
