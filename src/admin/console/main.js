// Signs in, draws the frame, and shows the view that the address names.
import { caller, signIn, signOut } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { button, field, form, input, submit } from "./forms.js";
import { code, notice, scope, small } from "./parts.js";
import { takePreset } from "./router.js";
import alerts from "./view-alerts.js";
import audits from "./view-audits.js";
import cache from "./view-cache.js";
import erasure from "./view-erasure.js";
import keys from "./view-keys.js";
import log from "./view-log.js";
import overview from "./view-overview.js";
import tenants from "./view-tenants.js";
import usage from "./view-usage.js";

// Each has a title, a summary, an icon's path, draw(preset), and perhaps needsNode.
const VIEWS = { overview, cache, tenants, keys, usage, alerts, audits, log, erasure };
const ROLES = { operator: "Operator", "org-admin": "Org admin", auditor: "Auditor" };

const offered = () => Object.keys(VIEWS).filter((name) => caller.seesNode || !VIEWS[name].needsNode);
const brand = () => [h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "kvseal"];

function showView() {
  if (!document.querySelector("nav")) return;
  const name = offered().find((each) => `#${each}` === location.hash) ?? "overview";
  const view = VIEWS[name];
  for (const box of document.querySelectorAll("dialog")) box.close();
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.title = `${view.title} · kvseal`;
  const heading = h("h1", { tabindex: -1 }, view.title);
  fill(document.querySelector("main"),
    h("header", {}, heading, h("p.muted", {}, view.summary)), h("div.stack", {}, view.draw(takePreset())));
  heading.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function showFrame() {
  const icon = (d) => svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d }));
  const link = (name) => h("a", { href: `#${name}` }, icon(VIEWS[name].icon), VIEWS[name].title);
  const who = h("div.who", {},
    h("div", {}, h("strong", {}, ROLES[caller.role]), small(scope(caller.scope))),
    button("Sign out", () => signOut()));
  fill(document.body,
    button("Skip to the content", () => document.querySelector("h1").focus(), "skip"),
    h("div.frame", {},
      h("aside.side", {}, h("div", {}, h("div.brand", {}, brand()), h("nav", {}, offered().map(link)), who)),
      h("main")));
  showView();
}

function showSignIn(reason) {
  const key = input({ type: "password", required: true });
  const enter = async () => {
    await signIn(key.value.trim());
    key.value = "";
    showFrame();
  };
  const sheet = form(enter,
    h("h1.brand", { tabindex: -1 }, brand()),
    reason && notice("warn", reason),
    !isSecureContext && notice("warn", "This connection is not encrypted, so your key would travel in clear."),
    field("Admin key or token", key, "It stays in this tab's memory until you sign out or reload."),
    submit("Sign in", "primary"),
    small("To make one, run this on the server: ", h("div", {}, code("kvseal key create --role operator"))));
  sheet.classList.add("card");
  document.title = "Sign in · kvseal";
  fill(document.body, h("main.sign-in", {}, sheet));
  key.focus();
}

addEventListener("hashchange", showView);
addEventListener("signedout", (event) => showSignIn(event.detail));
// Otherwise the Back button could bring a signed-in page out of the browser's cache.
addEventListener("pagehide", () => signOut());
showSignIn();
