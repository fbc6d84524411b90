// One flow, as a sequence diagram of its messages.

import { h, when } from "./dom.js";
import { live } from "./live.js";
import { badge, code, facts, number, quiet, tone, withStyle } from "./parts.js";

const MOST = 500;
// Stands for whoever listens to an event.
const BUS = "(bus)";

const recipient = (it) => ({ command: it.destination, reply: it.replyto, event: BUS })[it.kind];
const short = (type) => type.replace(/^dev\.graff\./, "");

function words(it) {
  const end = it.type.split(".").at(-1);
  if (it.kind === "notice") return { style: tone(end), label: [it.type.startsWith("dev.graff.saga.") && `saga ${it.saganame} `, badge(end)] };
  if (it.kind === "reply") return { style: it.reason ? "bad" : "", label: [it.reason ? "refused" : "replied"] };
  const step = it.compensates ? h("span", { class: "badge warn" }, `compensates ${it.compensates}`) : it.sagastep && h("span", { class: "badge" }, it.sagastep);
  return { style: it.compensates ? "warn" : it.kind === "event" ? "busy" : "", label: [code(short(it.type)), step] };
}

function diagram(messages) {
  const services = [...new Set(messages.flatMap((it) => [it.source, recipient(it) ?? it.source]))];
  const began = new Date(messages[0].time);
  const row = (it) => {
    const [from, to] = [it.source, recipient(it) ?? it.source].map((name) => services.indexOf(name));
    const { style, label } = words(it);
    const shape = it.kind === "notice" ? "note" : from === to ? "self" : from < to ? "right" : "left";
    const said = h("span", { class: "unseen" }, recipient(it) ? `${it.source} to ${recipient(it)}: ` : `${it.source}: `);
    const text = h("div", { class: "words" }, said, label, it.reason && h("small", null, it.reason));
    const late = it.time && h("small", { class: "late" }, `+${number(new Date(it.time) - began)} ms`);
    const item = h("li", { class: `${it.kind} ${style}` }, late, text, shape !== "note" && h("div", { class: `arrow ${shape}` }));
    return withStyle(item, { "--from": Math.min(from, to), "--span": Math.abs(from - to) });
  };
  const whole = h("div", { class: "sequence" }, h("ul", null, services.map((name) => h("li", null, h("b", null, name)))), h("ol", null, messages.map(row)));
  return h("div", { class: "scrolls", tabindex: 0 }, withStyle(whole, { "--services": services.length }));
}

export function flowPage(place) {
  const view = (messages) => {
    const [first, sagas] = [messages[0], [...new Set(messages.map((it) => it.sagaid).filter(Boolean))]];
    const subject = first.subject && h("a", { href: place.link({ about: first.subject }) }, `${first.entity ?? ""} ${first.subject}`);
    const known = [["Flow", code(first.flowid)], ["About", subject], ["Began", first.time && when(first.time)], ...sagas.map((id) => ["Saga", code(id)]), ["Trace", first.traceparent && code(first.traceparent.split("-")[1])]];
    const rest = messages.length > MOST && quiet(`These are the first ${MOST} of ${number(messages.length)} messages. \`graff flows show\` has all.`);
    return [h("h1", null, first.flowname ?? short(first.type), h("small", null, "Flow")), h("section", null, facts(known)), h("section", null, diagram(messages.slice(0, MOST)), rest)];
  };
  return live(place.api("/flow", { id: place.query.get("flow") }), 3, view);
}
