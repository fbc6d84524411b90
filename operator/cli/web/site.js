// A comment site: its dead letters, and its flows.

import { h, when } from "./dom.js";
import { action, live } from "./live.js";
import { badge, bytes, code, facts, number, section, table } from "./parts.js";
import { rollout } from "./resource.js";

function about({ status: { url, store, backup, rollout: pods } }) {
  const last = backup ? [when(backup.lastSuccessTime), h("small", null, bytes(backup.bytes))] : "none";
  return [
    section("Site", facts([["URL", url && code(url)], ["Store", store?.engine], ["Last backup", last]])),
    pods && pods.revision !== pods.stableRevision && section("API pods", rollout(pods)),
  ];
}

export function sitePage(place) {
  const wanted = place.query.get("about");
  const letter = (it) => {
    const retry = action(`retry dead letter ${it.id}`, place.api("/retries"), { id: it.id }, "Retry");
    const type = it.type ?? "unreadable";
    return [it.flow ? h("a", { href: place.link({ flow: it.flow }) }, type) : type, it.service, it.reason, number(it.failures), when(it.since), retry];
  };
  const flow = (it) => [h("a", { href: place.link({ flow: it.id }) }, it.name || it.id), code(it.about), number(it.messages), badge(it.notice), it.began && when(it.began)];
  const none = wanted ? "No flow is about that." : "No flows yet. They are kept for seven days.";
  const flows = live(place.api("/flows", { about: wanted }), 5, (all) => table(["Flow", "About", "#Messages", "Outcome", "Began"], all.map(flow), none));
  const dead = live(place.api("/dead-letters"), 3, (all) => table(["Message", "Service", "Reason", "#Attempts", "Since", "Action"], all.map(letter), "None."));
  const input = h("input", { type: "search", value: wanted, "aria-label": "Find flows", placeholder: "The id of a flow, saga, comment or import" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = place.link({ about: input.value.trim() });
  };
  const search = h("form", { onsubmit }, input, h("button", { type: "submit" }, "Find"));
  return [...place.show(about), section("Dead letters", dead), section("Flows", search, flows), place.timeline()];
}
