// Buttons, labelled fields, forms and dialogs.
import { fill, h, visible } from "./dom.js";
import { sentence } from "./format.js";
import { notice, small } from "./parts.js";

let fieldCount = 0;

export const button = (text, onclick, kind = "") => h(`button.${kind}`, { type: "button", onclick }, text);
export const submit = (text, kind = "") => h(`button.${kind}`, { type: "submit" }, text);
export const problem = (error) => notice("bad", sentence(error.message));

// A button in a table's row. `subject` tells it from those of the other rows.
export const rowButton = (text, subject, onclick) =>
  h("button.quiet", { type: "button", onclick, "aria-label": `${text} ${visible(subject)}` }, text);

// The browser must neither remember nor correct a name.
export function input(attributes = {}, tag = "input") {
  return h(tag, { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
}

// Each option is [value, text].
export const select = (options, attributes = {}) =>
  h("select", attributes, options.map(([value, text]) => h("option", { value }, text)));

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  const note = hint && small(hint);
  if (note) control.setAttribute("aria-describedby", (note.id = `${control.id}-hint`));
  return h("div.field", {}, h("label", { for: control.id }, label), control, note);
}

// Shows or hides a control with its label. A hidden one is not validated.
export function offer(control, wanted) {
  control.parentElement.hidden = control.disabled = !wanted;
}

// A listener that runs `action` once at a time, and shows its failure at the end of `element`.
function attempt(element, action) {
  const outcome = element.appendChild(h("div.stack"));
  return async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(outcome);
    try {
      await action();
    } catch (error) {
      fill(outcome, problem(error), error.remedy);
    } finally {
      element.ariaBusy = null;
    }
  };
}

export function form(action, ...parts) {
  const element = h("form.stack", {}, parts);
  element.addEventListener("submit", attempt(element, action));
  return element;
}

// A form that only narrows what is shown.
export function filters(apply, ...parts) {
  const onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  return h("form.fields", { onsubmit }, parts);
}

// A button whose action may fail.
export function actionButton(text, action) {
  const element = h("div.stack");
  element.prepend(h("div", {}, button(text, attempt(element, action))));
  return element;
}

// `show(title, ...parts)` replaces what it holds. Closing removes that from the page.
export function dialog() {
  const element = h("dialog");
  element.addEventListener("cancel", (event) => {
    if (element.querySelector("[aria-busy]")) event.preventDefault();
  });
  element.addEventListener("close", () => {
    element.remove();
    // Its opener may have gone with the row that it stood in.
    if (document.activeElement === document.body) document.querySelector("h1").focus();
  });
  return {
    close: () => element.close(),
    show(title, ...parts) {
      if (!document.querySelector("nav")) return; // signed out meanwhile
      element.ariaLabel = title;
      fill(element, h("div.stack", {}, h("h2", { tabindex: -1 }, title), parts));
      if (!element.open) document.body.appendChild(element).showModal();
      (element.querySelector("[autofocus]") ?? element.querySelector("h2")).focus();
    },
  };
}

export const buttons = (...parts) => h("div.row.end", {}, parts);

// A dialog with something to read, which `load` may have to fetch.
export async function inform(title, load) {
  const box = dialog();
  const content = h("div.stack", {}, h("p.empty", { role: "status" }, "Loading…"));
  box.show(title, content, buttons(button("Close", box.close)));
  fill(content, await Promise.resolve(load()).catch(problem));
}
