// What the pages are made of.

import { h } from "./dom.js";

const TONES = {
  bad: "Stalled Impaired Fail RolledBack Blocked Warning dead stuck differ",
  warn: "Waiting Differs Paused Unmanaged compensated expired timedout cancelled",
  busy: "Working Progressing Copying retried",
  good: "Ready Pass Stable Promoted Streaming CutOver Candidate completed equal",
};
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const tone = (word) => Object.keys(TONES).find((name) => TONES[name].split(" ").includes(word)) ?? "";
export const badge = (word) => (word ? h("span", { class: `badge ${tone(word)}` }, word) : null);
export const number = (value) => (value == null ? "–" : NUMBER.format(value));
export const percent = (part, whole) => (whole ? `${Number(((100 * part) / whole).toPrecision(3))}%` : "–");
export const code = (text) => h("code", null, text);
// Graff's messages put commands between backticks.
export const prose = (text) => text.split(/`(graff [^`]*)`/).map((part, n) => (n % 2 ? code(part) : part));
export const quiet = (text) => h("p", { class: "quiet" }, prose(text));
export const problem = (text) => h("p", { class: "problem" }, prose(text));
export const section = (title, ...content) => h("section", null, h("h2", null, title), ...content);

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${number(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// A heading that starts with # is that of a column of numbers.
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return quiet(whenEmpty);
  const cell = (tag, n, content) => h(tag, { class: headings[n].startsWith("#") && "figure" }, content);
  const head = h("tr", null, headings.map((text, n) => cell("th", n, text.replace(/^#/, ""))));
  const body = rows.map((row) => h("tr", null, row.map((content, n) => cell("td", n, content))));
  return h("div", { class: "scrolls", tabindex: 0 }, h("table", null, h("thead", null, head), h("tbody", null, body)));
}

// Pairs of a label and a value. Those without a value are left out.
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h("dl", { class: "facts" }, known.map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, value))));
}

export function meter(label, value, max) {
  return h("progress", { value, max, "aria-label": label });
}

// Through the object model, which the page's policy allows.
export function withStyle(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}
