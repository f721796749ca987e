// Alerts with their evidence, and the responses in force.
import { act, caller, read } from "./api.js";
import { h } from "./dom.js";
import { count, decimal, plural, sentence } from "./format.js";
import { button, buttons, dialog, field, filters, form, input, rowButton, select, submit } from "./forms.js";
import { live } from "./live.js";
import { badge, card, code, empty, facts, projectOf, shortId, small, table, time } from "./parts.js";

const MOST = 200;
const RESPONSES = { throttle: "throttled", narrow: "reuse narrowed", suspend: "suspended" };

function lift(alert, reload) {
  const box = dialog();
  const confirm = async () => {
    await act("alerts/lift", { id: alert.id });
    await reload();
    box.close();
  };
  box.show("Lift this response?", form(confirm,
    facts(["Project", projectOf(alert)], ["Response", RESPONSES[alert.response.action]],
      ["Cause", sentence(alert.message)]),
    buttons(button("Cancel", box.close), submit("Lift", "primary"))));
}

function explain(alert) {
  const measured = Object.entries(alert.evidence ?? {});
  const fact = ([name, value]) => [name.replaceAll("_", " "), decimal(value)];
  return [
    h("div", {}, sentence(alert.message)),
    measured.length > 0 && h("details", {}, h("summary", {}, "Evidence"),
      facts(...measured.map(fact), alert.key && ["API key", code(alert.key)], ["node", alert.node],
        ["first seen", time(alert.first)])),
  ];
}

function response(alert, reload) {
  if (!alert.response) return null;
  const { action, until, in_force } = alert.response;
  if (!in_force) return small(`was ${RESPONSES[action]}`);
  return [badge(RESPONSES[action], "warn"), small("until ", time(until)),
    caller.mayChange && rowButton("Lift", `the response to alert ${alert.id}`, () => lift(alert, reload))];
}

function draw() {
  const within = input({ placeholder: "org/project" });
  const which = select([["", "All alerts"], ["held", "With a response in force"]], { onchange: () => list.reload() });
  const list = live(async () => {
    const { alerts, more } = await read("alerts", { scope: within.value, limit: MOST, in_force: which.value && true });
    const title = more ? `The latest ${MOST} alerts` : plural(alerts.length, "alert");
    return card({ title, hint: "Newest first" }, table(alerts, [
      ["Latest (UTC)", (alert) => [time(alert.time), alert.count > 1 && small(`${count(alert.count)} times`)]],
      ["Kind", (alert) => badge(alert.kind, alert.org ? "bad" : "warn")],
      ["Scope", (alert) => [projectOf(alert, "node"), alert.user && small(shortId(alert.user))], "name"],
      ["What happened", explain, "prose"],
      ["Response", (alert) => response(alert, list.reload)],
    ], empty("All quiet", "Probing, floods and faults would show here.")));
  }, { repeat: true });
  return [filters(list.reload, field("Scope", within), field("Show", which), submit("Filter")), list];
}

export default {
  title: "Alerts",
  summary: "Suspicious use of the cache, and faults.",
  icon: "M6 17v-6a6 6 0 0 1 12 0v6l1.5 1.5h-15zM10.5 21.5h3",
  draw,
};
