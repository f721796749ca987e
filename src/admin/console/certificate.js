// Shows and saves erasure certificates. It verifies none: that is for someone who distrusts this server.
import { read } from "./api.js";
import { download, h } from "./dom.js";
import { count } from "./format.js";
import { badge, code, facts, projectOf, small, table, time } from "./parts.js";

const TONES = { unreachable: "warn", "not-covered": "bad" };

export const certificateFile = (id) => `erasure-${id}.jws`;
export const saveCertificate = ({ id, certificate }) => download(certificateFile(id), certificate);
export const saveTrust = async () => download("trust.json", JSON.stringify(await read("trust")));

function claimsOf(token) {
  const text = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
  return JSON.parse(new TextDecoder().decode(Uint8Array.from(text, (c) => c.charCodeAt(0))));
}

export function describeCertificate({ id, certificate }) {
  const { erasure, time: issued } = claimsOf(certificate);
  return [
    facts(
      ["Erased", erasure.level],
      ["In", projectOf(erasure)],
      ["Certified (UTC)", time(issued)],
      ["Cache keys destroyed", count(erasure.generations_destroyed)],
      ["API keys revoked", count(erasure.keys_revoked)],
      erasure.nodes && ["Nodes", erasure.nodes.map(({ name, outcome }) => h("div", {}, `${name}: ${outcome}`))],
      ["Root key", [erasure.root.location, small(erasure.root.assurance)]]),
    table(erasure.places, [
      ["Place", (place) => h("details", {}, h("summary", {}, place.name), small(place.detail),
        place.nodes && small(`On ${place.nodes.join(", ")}.`)), "prose"],
      ["Observed", (place) => badge(place.status, TONES[place.status] ?? "good")],
    ]),
    h("details", {}, h("summary", {}, "What kvseal does not control"),
      h("ul", {}, erasure.not_controlled.map((text) => h("li", {}, text)))),
    small("To check it offline: ", code(`kvseal verify ${certificateFile(id)} --trust trust.json`)),
  ];
}
