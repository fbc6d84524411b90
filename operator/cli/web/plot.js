// Lines over time.

import { h } from "./dom.js";
import { number, quiet } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [520, 170, 58, 10, 148];
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short" });

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The least of 1, 2, 4, 5, 8 and 10 times a power of ten that holds `value`.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 2, 4, 5, 8, 10].find((factor) => factor * power >= value);
}

// `points` have a `time` in seconds. Each line is [label, class, a point's value or null], and breaks at a gap wider
// than `step`. With `holds`, a value stands until the next.
export function plot(title, points, lines, { holds, unit = "", least = 0, step = Infinity, whenEmpty }) {
  const values = lines.map(([, , of]) => points.map((it) => [it.time, of(it)]).filter(([, value]) => value != null));
  if (!values.flat().length) return h("figure", null, h("figcaption", null, h("b", null, title)), quiet(whenEmpty));
  const [last, top] = [points.at(-1).time, ceiling(Math.max(least, ...values.flat().map(([, value]) => value)))];
  const first = Math.min(points[0].time, last - 10);
  const x = (time) => (LEFT + ((time - first) / (last - first)) * (WIDTH - LEFT - 6)).toFixed(1);
  const y = (value) => (BOTTOM - (value / top) * (BOTTOM - TOP)).toFixed(1);
  const grid = [0, top / 2, top].flatMap((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${WIDTH}` }),
    svg("text", { x: LEFT - 6, y: y(value), dy: 4, "text-anchor": "end" }, value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) + unit),
  ]);
  const times = [[first, "start"], [last, "end"]].map(([time, anchor]) =>
    svg("text", { x: x(time), y: HEIGHT - 4, "text-anchor": anchor }, (last - first > 43200 ? DATE : CLOCK).format(time * 1000)));
  const paths = values.map((line, n) => {
    const moves = line.map(([time, value], at) => `${at && holds ? `H${x(time)}` : ""}${at && time - line[at - 1][0] <= step ? "L" : "M"}${x(time)} ${y(value)}h0`);
    return svg("path", { class: `line ${lines[n][1]} ${line.length === 1 ? "lone" : ""}`, d: moves.join("") });
  });
  const keys = lines.map(([label, style], n) => h("span", { class: `key ${style}` }, `${label} ${number(values[n].at(-1)?.[1])}${unit}`));
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} over time` }, ...grid, ...times, ...paths);
  return h("figure", null, h("figcaption", null, h("b", null, title), keys), picture);
}
