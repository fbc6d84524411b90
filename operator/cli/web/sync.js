// A switch's sync: each collection of the source beside its table in the target.

import { counted, h, when } from "./dom.js";
import { badge, code, facts, meter, number, problem, quiet, section, table } from "./parts.js";

function collection(it) {
  const both = (show) => [it.source, it.target].map((side) => (side ? show(side) : "–"));
  const findings = ["missing", "extra", "different"].filter((what) => it[what]).map((what) => h("small", null, `${number(it[what].count)} ${what}: ${it[what].ids.join(", ")}`));
  const verdict = it.source ? badge(JSON.stringify(it.source) === JSON.stringify(it.target) ? "equal" : "differ") : "not yet";
  const drift = (it.overflow ?? []).map((field) => h("small", null, code(field.field), ` is ${field.type} in ${counted(field.count, "row")}`));
  const indexes = (it.indexes ?? []).map((note) => h("small", null, `index ${note}`));
  const name = [it.name, it.table !== it.name && h("small", null, `table ${it.table}`)];
  return [name, ...both((side) => number(side.count)), ...both((side) => code(side.newest)), [verdict, ...findings], [...drift, ...indexes]];
}

export function syncSection(sync) {
  const { copy } = sync;
  const copied = copy && [meter("Copied", copy.copied, copy.documents || 1), h("small", null, `${number(copy.copied)} of about ${number(copy.documents)}${copy.secondsLeft ? `, ${number(copy.secondsLeft)} s left` : ""}`)];
  const headings = ["Collection", "#Documents", "#Rows", "Newest document", "Newest row", "Verification", "Type drift"];
  return section("Sync",
    facts([["Phase", badge(sync.phase)], ["Lag", sync.lagSeconds != null && `${number(sync.lagSeconds)} s`], ["Copy", copied], ["Verified", sync.verified ? "yes" : "no"], ["Last verification", sync.lastVerification && when(sync.lastVerification)]]),
    sync.message ? problem(sync.message) : null,
    (sync.notes ?? []).map((note) => quiet(note)),
    table(headings, (sync.collections ?? []).map(collection), "No collection is known yet."));
}
