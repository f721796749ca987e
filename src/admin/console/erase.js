// An erasure, from the form through its preview and confirmation to its certificate.
import { act, read } from "./api.js";
import { certificateFile, describeCertificate, saveCertificate } from "./certificate.js";
import { download, h, visible } from "./dom.js";
import { count, splitScope } from "./format.js";
import { actionButton, button, buttons, dialog, field, form, input, offer, select, submit } from "./forms.js";
import { body, card, facts, notice, scope } from "./parts.js";
import { LEVELS, scopeFields } from "./scope-fields.js";

const SCOPES_SHOWN = 20;

const unknownNames = ({ unknown = [] }) => unknown.map(({ name, similar }) =>
  notice("warn", "No key exists for ", h("bdi", {}, name), similar ? ["; did you mean ", h("bdi", {}, similar), "?"] : "."));

function newSecret() {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function showDone(box, done, secret) {
  const saveSecret = () => download(`${certificateFile(done.id)}.secret`, secret);
  box.show("Erased", unknownNames(done),
    secret && notice("warn",
      "Download the secret now, for the requester. Nobody else has it, and only it ties the names to the certificate."),
    h("div.row", {}, button("Download certificate", () => saveCertificate(done), "primary"),
      secret && button("Download secret", saveSecret)),
    describeCertificate(done), buttons(button("Done", box.close)));
}

async function eraseForReal(order, secret) {
  try {
    return await act("erase", { ...order, secret });
  } catch (error) {
    if (error.code === "no-answer")
      error.remedy = [
        notice("warn", "The erasure may have finished all the same. Look for its certificate in the list."),
        secret && actionButton("Download secret", () => download("erasure.secret", secret)),
      ];
    throw error;
  }
}

function showPreview(order, preview, reload) {
  const box = dialog();
  const names = splitScope(order.scope);
  const level = order.person ? "person" : LEVELS[names.length - 1].toLowerCase();
  // A name that is long or hard to type would only be pasted, which confirms nothing.
  const name = order.person?.[0] ?? names.at(-1);
  const word = /^[!-~]{1,40}$/.test(name) ? name : "erase";
  const typed = input({ required: true, autofocus: true });
  const erase = async () => {
    if (typed.value.trim() !== word) throw new Error(`nothing was erased: type ${word} to confirm`);
    const secret = order.person && newSecret();
    showDone(box, await eraseForReal(order, secret), secret);
    await reload();
  };
  const hidden = preview.scopes.length - SCOPES_SHOWN;
  box.show(`Erase this ${level}?`, form(erase,
    facts(
      ["Would erase", [preview.scopes.slice(0, SCOPES_SHOWN).map((each) => scope(each)),
        hidden > 0 && `and ${count(hidden)} more`]],
      ["Cache keys to destroy", count(preview.generations_destroyed)],
      ["API keys to revoke", count(preview.keys_revoked)],
      order.ref && ["Reference", h("bdi", {}, order.ref)]),
    unknownNames(preview),
    preview.also_cold && notice("warn", `The cache that the whole ${preview.also_cold} shares goes cold with it.`),
    field(`This cannot be undone. To confirm, type ${visible(word)}`, typed),
    buttons(button("Cancel", box.close), submit("Erase", "danger"))));
}

async function preview(order) {
  try {
    return await read("erase", { ...order, dry_run: true });
  } catch (error) {
    const save = async () => download("no-key.jws", (await act("erase/no-key", order)).statement);
    if (error.code === "not-found")
      error.remedy = actionButton("Download a signed statement that no key exists", save);
    throw error;
  }
}

export function eraseCard(reload) {
  const names = scopeFields(4);
  const person = input({ required: true, rows: 2 }, "textarea");
  const ref = input({ maxlength: 256 });
  const adapt = () => {
    const depth = target.value === "person" ? 1 : Number(target.value);
    names.ask(depth, depth);
    offer(person, target.value === "person");
    ref.required = !person.disabled;
    ref.placeholder = ref.required ? "" : "optional";
  };
  // The level is chosen outright, so that a field left empty cannot widen the erasure.
  const target = select([[3, "A user"], ["person", "A person, in every project"],
    [4, "A session"], [2, "A whole project"], [1, "A whole org"]], { onchange: adapt });
  const start = async () => {
    const order = { scope: names.value(), ref: ref.value.trim() };
    if (!person.disabled) order.person = person.value.split("\n").filter((line) => line.trim());
    showPreview(order, await preview(order), reload);
  };
  const sheet = form(start,
    h("div.fields.top", {}, field("What to erase", target),
      field("Reference", ref, "Such as a ticket. It is logged for good.")),
    h("div.fields.top", {}, names.fields, field("User names, one on each line", person)),
    h("div", {}, submit("Preview", "primary")));
  adapt();
  return card({ title: "Erase", hint: "Nothing happens until you have seen a preview and confirmed it" }, body(sheet));
}
