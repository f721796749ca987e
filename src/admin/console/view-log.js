// Searches the audit log, newest record first.
import { act, read } from "./api.js";
import { fill, h } from "./dom.js";
import { DAY_MS, count, plural, splitScope } from "./format.js";
import { actionButton, field, filters, inform, input, rowButton, select, submit } from "./forms.js";
import { live } from "./live.js";
import { badge, card, empty, notice, projectOf, shortId, small, table, time } from "./parts.js";

// A search rests after this many records or calls, until it is asked to go on.
const ENOUGH = 50;
const MOST_CALLS = 16;
const SUMMARY_LENGTH = 110;

const KINDS = [
  ["", "Everything"],
  ["request,request-end", "Requests"],
  ["refusal,admin-denied", "Refusals"],
  ["erase-request,erasure,erase-refused,no-key,hold-set,hold-release", "Erasures and holds"],
  ["key-create,key-revoke", "API keys"],
  ["policy-set,policy-unset,policy-change", "Policy"],
  ["allocation,expiry,tier", "Cache"],
  ["alert,response-lift", "Alerts"],
  ["proof,deep-audit", "Proofs and audits"],
];
const TONES = { alert: "bad", refusal: "warn", "admin-denied": "warn", "erase-refused": "warn", erasure: "good" };
const COMMON = new Set(["seq", "time", "kind", "org", "project", "user", "chain"]);

function summary(record) {
  const show = (value) =>
    typeof value === "string" ? value.replace(/^([0-9a-f]{8})[0-9a-f]{16,}$/, "$1…") : JSON.stringify(value);
  const details = Object.entries(record).filter(([name]) => !COMMON.has(name));
  const text = details.map(([name, value]) => `${name} ${show(value)}`).join(" · ");
  return small(text.length > SUMMARY_LENGTH ? `${text.slice(0, SUMMARY_LENGTH)}…` : text);
}

const open = (record) =>
  inform(`Record ${record.seq}`, () => h("pre.secret", {}, JSON.stringify(record, null, 2)));

const recordTable = (records) => table(records, [
  ["Time (UTC)", (record) => time(record.time)],
  ["Kind", (record) => badge(record.kind, TONES[record.kind])],
  ["Scope", (record) => [projectOf(record, "node"), record.user && small(shortId(record.user))], "name"],
  ["Details", summary, "prose"],
  ["", (record) => rowButton("Open", `record ${record.seq}`, () => open(record)), "actions"],
], null, Infinity);

async function search(query, below) {
  const records = [];
  let page = { below }, calls = 0;
  do {
    page = await read("audit/search", { ...query, below: page.below });
    records.push(...page.records);
  } while (page.below && records.length < ENOUGH && ++calls < MOST_CALLS);
  return { ...page, records };
}

async function results(query) {
  const records = [];
  const holder = h("div.stack", { tabindex: -1 });
  async function add(from) {
    const { records: found, below, synced } = await search(query, from);
    records.push(...found);
    const older = async () => {
      await add(below);
      (holder.querySelectorAll("tbody tr")[shown] ?? holder).focus();
    };
    const shown = records.length;
    const hint = below ? `Searched back to record ${count(below)}` : "The search is complete";
    fill(holder,
      !synced && notice("warn", "The log cannot be written, so the newest records may be missing."),
      card({ title: plural(shown, "record"), hint },
        shown ? recordTable(records) : empty("No record matches", "Names and text are compared exactly.")),
      below && actionButton("Look further back", older));
  }
  await add();
  return holder;
}

function draw(preset) {
  const within = input({ value: preset.scope, placeholder: "org/project/user" });
  const kinds = select(KINDS, { onchange: () => content.reload() });
  const text = input({ placeholder: "an id, a model", maxlength: 256 });
  const [from, to] = [input({ type: "date" }), input({ type: "date" })];
  const content = live(async () => {
    const names = splitScope(within.value);
    const day = (control, later) => control.value && Math.max(0, control.valueAsNumber + later * DAY_MS);
    return results({
      scope: names.length > 2 ? within.value.split("/", 2).join("/") : within.value,
      user: names.length > 2 ? (await act("audit/pseudonym", { scope: within.value })).user : "",
      kinds: kinds.value, text: text.value.trim(), not_before_ms: day(from, 0), before_ms: day(to, 1),
    });
  });
  return [
    filters(content.reload, field("Scope", within), field("Kind", kinds), field("Contains", text),
      field("From (UTC)", from), field("To (UTC)", to), submit("Search", "primary")),
    content,
  ];
}

export default {
  title: "Log",
  summary: "This node's audit log. It knows users by pseudonym; searching for one by name is itself logged.",
  icon: "M6 3h9l4 4v14H6zM9.5 11h6M9.5 15h6",
  draw,
};
