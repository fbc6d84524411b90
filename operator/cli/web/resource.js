// What the pages of all kinds share: the heading with its decisions, rollouts, history and events.

import { h, when } from "./dom.js";
import { action, live } from "./live.js";
import { badge, code, facts, problem, prose, quiet, section, table, tone } from "./parts.js";

const withQuery = (path, query) => {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
};

export class Place {
  constructor({ kind, namespace, name }, query) {
    Object.assign(this, { path: `/${kind}/${namespace}/${name}`, query });
  }

  link(query = {}) {
    return withQuery(`#${this.path}`, query);
  }

  api(part, query = {}) {
    return withQuery(`/api${this.path}${part}`, query);
  }

  // A live heading, and a live element for each of `views`, which take the resource.
  show(...views) {
    const whole = (view) => (resource) => view({ ...resource, status: resource.status ?? {} });
    return live(this.api("", { route: this.query.get("route") }), 1, ...[(it) => this.heading(it), ...views].map(whole));
  }

  heading({ row, choices, problem: trouble }) {
    const title = h("div", { class: "title" }, h("h1", null, row.name, h("small", null, row.kind)), this.buttons(choices, null));
    return [title, trouble && problem(trouble), h("p", { class: `state ${tone(row.attention)}` }, badge(row.attention), h("b", null, row.reason), h("span", null, prose(row.message)))];
  }

  buttons(choices, route) {
    const button = (it) => action(it.words, this.api("/decisions"), it);
    return h("div", { class: "actions" }, choices.filter((it) => it.route === route).map(button));
  }

  timeline() {
    const entry = (it) => h("li", { class: tone(it.type) }, h("b", null, it.reason), " ", it.time && when(it.time), h("p", null, prose(it.message ?? "")));
    const view = (events) => {
      if (!events) return quiet("A `graff run` writes its events to its log.");
      return events.length ? h("ol", { class: "timeline" }, events.map(entry)) : quiet("No events. A cluster keeps them for about an hour.");
    };
    return section("Timeline", live(this.api("/events"), 3, view));
  }
}

export function rollout(it, ...more) {
  const stable = it.stableRevision && it.stableRevision !== it.revision && code(it.stableRevision);
  return [facts([["Phase", badge(it.phase)], ["Revision", code(it.revision)], ["Stable revision", stable], ["Verdict", badge(it.verdict)], ...more]), quiet(`${it.reason}: ${it.message}`)];
}

export function history(past = []) {
  const rows = past.map((it) => [code(it.revision), badge(it.outcome), `${it.reason}: ${it.message}`, when(it.time)]);
  return section("History", table(["Revision", "Outcome", "Why", "When"], rows, "No revision has ended yet."));
}
