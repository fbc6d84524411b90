// All resources, with what needs attention first.

import { counted, h, when } from "./dom.js";
import { live } from "./live.js";
import { badge, number, problem, prose, table, tone } from "./parts.js";
import { Place } from "./resource.js";

const AT_FIRST = 100;
const GISTS = {
  GraffSwitch: (it) => [it.mode, it.compared != null && `${number(it.compared)} compared`, it.failing && counted(it.failing, "route differs", "routes differ"), it.sync && `sync ${it.sync}`],
  BundleRelease: (it) => [it.percent != null && `offered to ${it.percent}%`, it.running != null && `${number(it.running)} running`],
  BundleServer: (it) => [it.releases != null && counted(it.releases, "release")],
  CommentCluster: (it) => [it.engine && `on ${it.engine}`, it.deadLetters && counted(it.deadLetters, "dead letter")],
};

function row(it) {
  const name = [h("a", { href: new Place(it).link() }, it.name), h("small", null, it.namespace)];
  const why = it.attention === "Ready" || it.reason === "Serving" ? null : h("small", null, prose([it.reason, it.message].filter(Boolean).join(": ")));
  return [badge(it.attention), name, it.kind, [GISTS[it.kind](it.gist).filter(Boolean).join(" · "), why], it.since && when(it.since)];
}

export function overviewPage() {
  let most = AT_FIRST;
  const filter = h("input", { type: "search", placeholder: "Filter by name, namespace, kind or state", "aria-label": "Filter", oninput: () => parts.draw() });
  const more = () => {
    most *= 5;
    parts.draw();
  };
  const totals = ({ rows, problems }) => {
    const counts = new Map();
    for (const it of rows) counts.set(it.attention, (counts.get(it.attention) ?? 0) + 1);
    const tiles = [...counts].map(([state, count]) => h("li", { class: tone(state) }, h("b", null, number(count)), state));
    return [...problems.map(problem), tiles.length > 0 && h("ul", { class: "tiles" }, tiles)];
  };
  const list = ({ rows }) => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = rows.filter((it) => words.every((word) => `${it.attention} ${it.kind} ${it.namespace}/${it.name} ${it.reason}`.toLowerCase().includes(word)));
    const none = rows.length ? "Nothing matches." : "No resources. Apply a GraffSwitch, a BundleRelease or a CommentCluster, and it shows here.";
    const rest = found.length > most && h("button", { type: "button", onclick: more }, `Show more of ${number(found.length)}`);
    return h("section", null, table(["State", "Name", "Kind", "Progress", "Since"], found.slice(0, most).map(row), none), rest);
  };
  const parts = live("/api/resources", 2, totals, list);
  return [h("div", { class: "title" }, h("h1", null, "Resources"), filter), ...parts];
}
