// Erasure, the holds that block it, and its certificates.
import { caller, read } from "./api.js";
import { describeCertificate, saveCertificate, saveTrust } from "./certificate.js";
import { h } from "./dom.js";
import { eraseCard } from "./erase.js";
import { NONE } from "./format.js";
import { actionButton, button, field, filters, inform, input, rowButton, submit } from "./forms.js";
import { live } from "./live.js";
import { badge, card, empty, notice, scope, shortId, table, time } from "./parts.js";

const MOST_PAGES = 20;

// The server gives the oldest first.
async function listCertificates(ref) {
  const rows = [];
  let more = true;
  for (let pages = 0; more && pages < MOST_PAGES; pages++) {
    const page = await read("certificates/list", { ref, after: rows.at(-1)?.id });
    rows.push(...page.certificates);
    more = page.more;
  }
  return { rows: rows.reverse(), more };
}

const open = (id) => inform("Certificate", async () => {
  const found = await read("certificates/get", { id });
  return [h("div", {}, button("Download certificate", () => saveCertificate(found), "primary")),
    describeCertificate(found)];
});

function certificateCard({ rows, more }, ref) {
  const tools = actionButton("Download public keys", saveTrust);
  return [
    more && notice("warn", "There are too many to list, and the newest are missing. Find one by its reference."),
    card({ title: "Certificates", hint: "Newest first. They name no user.", tools }, table(rows, [
      ["Started (UTC)", (row) => time(row.started)],
      ["Erased", (row) => badge(row.level)],
      ["In", (row) => scope(row.scope), "name"],
      ["Reference", (row) => h("bdi", {}, row.ref ?? NONE), "prose"],
      ["Id", (row) => shortId(row.id)],
      ["", (row) => rowButton("Open", `certificate ${row.id}`, () => open(row.id)), "actions"],
    ], ref ? empty("No certificate has that reference") : empty("Nothing has been erased yet"))),
  ];
}

const holdCard = (holds) =>
  card({ title: "Legal holds", hint: "These scopes cannot be erased until their holds are released" }, table(holds, [
    ["Scope", (hold) => scope(hold.scope), "name"],
    ["Level", (hold) => badge(hold.level)],
    ["Reason", (hold) => h("bdi", {}, hold.reason || NONE), "prose"],
    ["Set (UTC)", (hold) => time(hold.set)],
  ]));

function draw() {
  const ref = input();
  const list = live(async () => {
    const wanted = ref.value.trim();
    const [found, { holds }] = await Promise.all([listCertificates(wanted), read("holds/list", {})]);
    return [certificateCard(found, wanted), holds.length > 0 && holdCard(holds)];
  });
  return [
    caller.mayChange && eraseCard(list.reload),
    filters(list.reload, field("Find a certificate by reference", ref), submit("Find")),
    list,
  ];
}

export default {
  title: "Erasure",
  summary: "Destroy the keys to someone's cached state, and get a signed certificate.",
  icon: "M4 7h16M9 7V4h6v3M6.5 7l1 14h9l1-14",
  draw,
};
