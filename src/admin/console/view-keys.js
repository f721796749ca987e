// API keys: list, create and revoke.
import { act, caller, read } from "./api.js";
import { fill, h } from "./dom.js";
import { plural } from "./format.js";
import { button, buttons, dialog, field, filters, form, input, rowButton, select, submit } from "./forms.js";
import { live } from "./live.js";
import { badge, card, code, empty, facts, notice, scope, shortId, small, table, time } from "./parts.js";
import { scopeFields } from "./scope-fields.js";

// `levels` is how many names its scope has, at least and at most.
const KINDS = {
  user: { text: "User: calls models as one person", levels: [3, 3] },
  project: { text: "Project: an application that names its users", levels: [2, 2] },
  gateway: { text: "Gateway: a proxy that names its callers", levels: [0, 2], terms: { gateway: true } },
  auditor: { text: "Auditor: reads one org, or all", levels: [0, 1], terms: { role: "auditor" } },
  "org-admin": { text: "Org admin: manages one org", levels: [1, 1], terms: { role: "org-admin" } },
  operator: { text: "Operator: may do everything", levels: [0, 0], terms: { role: "operator" } },
};
const LIVES = [[90, "In 90 days"], [1, "In a day"], [30, "In 30 days"], [365, "In a year"], ["", "Never"]];

const kindOf = (key) => (key.kind === "admin" ? key.role : key.kind);
const describe = (key) => facts(["Scope", scope(key.scope)], ["Kind", kindOf(key)], ["Id", code(key.id)]);

function showOnce(box, made) {
  const secret = h("pre.secret", { "aria-label": "The new key" }, made.key);
  const outcome = h("span.muted", { role: "status" });
  const copy = async () => {
    getSelection().selectAllChildren(secret);
    try {
      await navigator.clipboard.writeText(made.key);
      fill(outcome, "Copied.");
    } catch {
      fill(outcome, "It is selected; copy it by hand.");
    }
  };
  box.show("Key created", notice("warn", "Copy it now. kvseal cannot show it again."), secret,
    describe(made), buttons(outcome, button("Copy", copy, "primary"), button("Done", box.close)));
}

function create(reload) {
  const box = dialog();
  const names = scopeFields(3);
  const allowed = Object.entries(KINDS).filter(([name]) => name !== "operator" || caller.role === "operator");
  const adapt = () => names.ask(...KINDS[kind.value].levels);
  const kind = select(allowed.map(([name, { text }]) => [name, text]), { onchange: adapt, autofocus: true });
  const life = select(LIVES);
  const make = async () => {
    const terms = { scope: names.value(), expires_in_s: life.value && life.value * 86400 };
    showOnce(box, await act("keys/create", { ...terms, ...KINDS[kind.value].terms }));
    await reload();
  };
  adapt();
  box.show("Create a key", form(make, field("Kind", kind), h("div.fields", {}, names.fields),
    field("Expires", life), buttons(button("Cancel", box.close), submit("Create", "primary"))));
}

function revoke(key, reload) {
  const box = dialog();
  const confirm = async () => {
    await act("keys/revoke", { key: key.id });
    await reload();
    box.close();
  };
  box.show("Revoke this key?", form(confirm, describe(key),
    h("p", {}, "It stops working at once. Its cached state stays; erasure removes that."),
    key.id === caller.id && notice("warn", "You are signed in with this key, and will be signed out."),
    buttons(button("Cancel", box.close), submit("Revoke", "danger"))));
}

function expiry(key) {
  if (key.expired) return badge("expired", "warn");
  return key.expires ? time(key.expires) : h("span.muted", {}, "never");
}

function draw(preset) {
  const within = input({ value: preset.scope, placeholder: "org/project/user" });
  const list = live(async () => {
    const { keys } = await read("keys/list", { scope: within.value });
    keys.sort((a, b) => b.created.localeCompare(a.created));
    return card({ title: plural(keys.length, "key"), hint: "Newest first" }, table(keys, [
      ["Scope", (key) => scope(key.scope), "name"],
      ["Kind", (key) => badge(kindOf(key))],
      ["Id", (key) => [shortId(key.id), key.id === caller.id && small("your key")]],
      ["Created (UTC)", (key) => time(key.created)],
      ["Expires (UTC)", expiry],
      caller.mayChange &&
        ["", (key) => rowButton("Revoke", `key ${key.id}`, () => revoke(key, list.reload)), "actions"],
    ], empty("No keys in this scope", "Names are compared exactly.")));
  });
  const bar = filters(list.reload, field("Scope", within), submit("Filter"),
    caller.mayChange && button("Create a key", () => create(list.reload), "primary.last"));
  return [bar, list];
}

export default {
  title: "Keys",
  summary: "The API keys of people, applications and admins.",
  icon: "M11 12a4.5 4.5 0 1 0 .01.01zM11 12l9-9M16.5 6.5l3 3",
  draw,
};
