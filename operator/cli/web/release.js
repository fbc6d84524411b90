// A release: its steps, its devices over time, and its patches. And the server that delivers it.

import { h } from "./dom.js";
import { live } from "./live.js";
import { bytes, code, facts, number, percent, quiet, section, table, tone } from "./parts.js";
import { plot } from "./plot.js";
import { history, rollout } from "./resource.js";

function steps({ spec, status }) {
  const { rollout: it, devices } = status;
  if (!it) return section("Steps", quiet("Nothing has been published yet."));
  const reached = Number.parseInt(it.step, 10) - 1;
  const step = (share, n) => h("li", { class: n < reached ? "good" : n === reached && tone(it.phase), "aria-current": n === reached && "step" }, `${share}%`);
  const shares = [...new Set([...(spec.rollout?.steps ?? []), 100])];
  const share = (count) => [number(count), devices.offered > 0 && h("small", null, `${percent(count, devices.offered)} of those offered`)];
  const counts = devices && facts([
    ["Offered", [number(devices.offered), devices.sampled && h("small", null, `estimated from 1 in ${number(devices.sampled)}`)]],
    ["Downloaded", share(devices.downloaded)], ["Running", share(devices.running)], ["Failed", share(devices.failed)],
  ]);
  return section("Steps", h("ol", { class: "steps" }, shares.map(step)), rollout(it, ["Devices know it as", code(it.release)], ["URL", status.url && code(status.url)]), counts);
}

function adoption({ points }) {
  const whenEmpty = "No device has been seen yet.";
  const seen = points.at(-1)?.offered ? [...points, { ...points.at(-1), time: Math.max(points.at(-1).time, Date.now() / 1000) }] : [];
  return h("div", { class: "pair" },
    plot("Devices", seen, [["offered", "", (it) => it.offered], ["running", "good", (it) => it.running]], { whenEmpty, least: 2, holds: true }),
    plot("Failures", seen, [["failed", "bad", (it) => it.failed]], { whenEmpty, least: 2, holds: true }));
}

function patches(adoption) {
  const patches = Object.values(adoption.patches);
  const saved = (it) => it.downloads * Math.max(0, it.whole - it.size);
  const rows = patches.map((it) => [code(it.base), bytes(it.size), it.whole ? bytes(it.whole) : "–", number(it.downloads), bytes(saved(it))]);
  const total = rows.length > 0 && facts([["Saved by patches", bytes(patches.reduce((sum, it) => sum + saved(it), 0))]]);
  return section("Patches", total, table(["From revision", "#Patch", "#Whole", "#Downloads", "#Saved"], rows, "None. A patch takes an earlier release to start from."));
}

export function releasePage(place) {
  const [heading, progress, past] = place.show(steps, ({ status }) => history(status.history));
  const [plots, savings] = live(place.api("/adoption"), 3, adoption, patches);
  return [heading, progress, section("Adoption", plots), savings, past, place.timeline()];
}

export function serverPage(place) {
  const about = ({ status }) => [
    section("Server", facts([["Public URL", status.publicUrl && code(status.publicUrl)], ["From", status.publicUrlSource], ["Releases", number(status.releases)]])),
    status.rollout && section("Edge pods", rollout(status.rollout)),
  ];
  return [...place.show(about), place.timeline()];
}
