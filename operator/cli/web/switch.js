// A switch: its endpoints, their plots and differences, and its canary.

import { counted, h, when } from "./dom.js";
import { live } from "./live.js";
import { badge, code, facts, meter, number, percent, problem, prose, quiet, section, table } from "./parts.js";
import { plot } from "./plot.js";
import { history, rollout } from "./resource.js";
import { syncSection } from "./sync.js";

const fields = (seen) => (seen.differences ?? []).filter((it) => !it.harmless).slice(0, 3).map((it) => h("small", null, code(it.path), ` ×${number(it.count)}`));

function progress({ verdict, samplesNeeded }, whole) {
  if (verdict !== "Inconclusive" || !samplesNeeded) return badge(verdict);
  return [meter("Progress toward a verdict", Math.max(0, whole - samplesNeeded), whole), h("small", null, `${number(samplesNeeded)} equal answers to go`)];
}

function endpoints(place, { status, choices, samplesForAPass }) {
  const [routes, chosen] = [status.routes ?? [], place.query.get("route")];
  const row = (it) => {
    const notes = [it.auto?.setback && `went back: ${it.auto.setback}`, it.auto?.waitingFor && `waits for ${it.auto.waitingFor}`];
    const name = h("a", { href: place.link({ route: it.name }) }, it.name);
    const mismatched = [number(it.mismatched), it.mismatched > 0 && h("small", null, percent(it.mismatched, it.compared))];
    return [name, [badge(it.mode), it.auto && h("small", null, "Auto")], progress(it, samplesForAPass), number(it.compared), mismatched, number(it.skipped), [...fields(it), ...notes.map((note) => note && h("small", null, prose(note)))]];
  };
  const rows = routes.filter((it) => !chosen || it.name === chosen).map(row);
  const focus = chosen && h("div", { class: "title" }, h("a", { href: place.link() }, "All endpoints"), place.buttons(choices, chosen));
  return section("Endpoints", table(["Endpoint", "Mode", "Verdict", "#Compared", "#Mismatched", "#Skipped", "Notes"], rows, "None is known yet."), focus);
}

function plots(points, step, [reference, subject]) {
  const options = { step, whenEmpty: "Nothing was compared in the last hour." };
  const latency = (label, side, style) => ["p50", "p95"].map((which) => [`${label} ${which}`, `${style} ${which}`, (it) => (it[side].answers ? it[side][which] : null)]);
  const mismatches = [["mismatched", "bad", ({ compared }) => (compared.total ? (100 * compared.bad) / compared.total : null)]];
  return h("div", { class: "pair" },
    plot("Mismatches", points, mismatches, { ...options, unit: "%" }),
    plot("Latency", points, [...latency(reference, "reference", ""), ...latency(subject, "subject", "busy")], { step, unit: " ms", whenEmpty: "No request in Shadow or Compare was timed in the last hour." }));
}

// Marks the part of `text` that `other` does not share.
function marked(text, other) {
  if (text == null) return h("i", null, "absent");
  const [ours, theirs] = [[...text], [...(other ?? "")]];
  const shared = Math.min(ours.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < shared && ours[start] === theirs[start]) start++;
  while (start + end < shared && ours.at(-1 - end) === theirs.at(-1 - end)) end++;
  const part = (from, to) => ours.slice(from, to).join("");
  return [part(0, start), h("mark", null, part(start, ours.length - end)), part(ours.length - end)];
}

function difference({ sample, curl }) {
  const side = (label, style, text, other) => h("div", { class: style }, h("small", null, label), h("pre", null, marked(text, other)));
  return h("article", { class: "difference", "data-key": `${sample.endpoint} ${sample.field} ${sample.canary}` },
    h("h3", null, code(sample.field), h("small", null, `${sample.endpoint} · ${counted(sample.count, "time")}, last `, when(sample.at))),
    h("div", { class: "pair" }, side("Expected", "good", sample.legacy, sample.candidate), side(sample.canary ? "Canary" : "Candidate", "bad", sample.candidate, sample.legacy)),
    h("details", null, h("summary", null, "Repeat the request"), h("pre", null, curl)));
}

function differences({ samples, fields }) {
  const rest = fields > samples.length && quiet(`These are the commonest of ${number(fields)}. Choose an endpoint for its own.`);
  return section("Differences", samples.length ? samples.map(difference) : quiet("The proxy holds no recent mismatch."), rest);
}

function suggestions({ suggestions }) {
  return section("Suggested rules", suggestions ? [quiet("Graff never applies them. Check them, and add them to the spec."), h("pre", null, suggestions)] : quiet("None."));
}

function releases({ status: { rollout: workload, canary, publish, proxy } }) {
  const probes = (notes = []) => notes.map(problem);
  const evidence = canary && facts([
    ["Canary", code(canary.revision)],
    ["Its errors", `${number(canary.errors)} of ${number(canary.requests)}`],
    ["Stable pods' errors", `${number(canary.stableErrors)} of ${number(canary.stableRequests)}`],
    ["Mismatched", [`${number(canary.mismatched)} of ${number(canary.compared)}`, ...fields(canary)]],
  ]);
  return [
    workload && section("Workload", rollout(workload), evidence, probes(canary?.probes)),
    publish && section("Probes", facts([["Revision", code(publish.revision)], ["Verdict", badge(publish.verdict)]]), probes(publish.probes)),
    proxy && proxy.revision !== proxy.stableRevision && section("Proxy pods", rollout(proxy)),
  ];
}

export function switchPage(place) {
  const route = place.query.get("route");
  const [heading, routes, rules, sync, release, past] = place.show((it) => endpoints(place, it), suggestions, ({ status }) => status.sync && syncSection(status.sync), releases, ({ status }) => status.rollout && history(status.history));
  const [traffic, samples, canary] = live(place.api("/traffic", { route }), 3,
    (it) => [...it.problems.map(problem), plots(it.plot, it.step, ["legacy", "candidate"])],
    differences,
    (it) => it.canary.length > 0 && section("Canary beside the stable pods", plots(it.canary, it.step, ["stable", "canary"])));
  return [heading, routes, sync, section(route ?? "All endpoints", traffic), samples, rules, release, canary, past, place.timeline()];
}
