// Keeps parts of a page current. Each has its own request, so what fails is said in its place alone.

import { h } from "./dom.js";
import { problem, quiet } from "./parts.js";

let page = new AbortController();
const outcome = document.querySelector("#outcome");

// Ends what the page before had going.
export function leave() {
  page.abort();
  page = new AbortController();
  outcome.textContent = "";
}

async function call(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("`graff console` does not answer");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

// Changes no more than differs, so that focus, selection and open details stay. An element with a listener has a
// data-key that holds all that the listener depends on.
function update(parent, wanted) {
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== node.data) old.data = node.data;
    } else if (!old.isEqualNode(node)) {
      for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
        if (name === "style") old.style.cssText = node.style.cssText;
        else if (node.hasAttribute(name)) old.setAttribute(name, node.getAttribute(name));
        else if (name !== "open") old.removeAttribute(name);
      }
      update(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// Asks for `url` every `seconds` while the page is seen, and gives an element for each of `views`. A view takes the
// answer, and what went wrong is said above the first. `draw` renders them again.
export function live(url, seconds, ...views) {
  const [{ signal }, parts] = [page, views.map(() => h("div", { class: "stack" }))];
  const trouble = h("div", { role: "alert" });
  let answer;
  const draw = () => {
    if (answer !== undefined) views.forEach((view, n) => void update(parts[n], [...h("div", null, view(answer)).childNodes]));
  };
  const ask = async () => {
    try {
      if (answer === undefined || !document.hidden) {
        answer = JSON.parse(await call(url, { signal }));
        draw();
        update(trouble, []);
      }
    } catch (error) {
      update(trouble, [problem(answer === undefined ? error.message : `Not current: ${error.message}`)]);
      if (answer === undefined) update(parts[0], []);
    }
    if (!signal.aborted) setTimeout(ask, seconds * 1000);
  };
  parts[0].append(quiet("Loading…"));
  ask();
  return Object.assign([h("div", null, trouble, parts[0]), ...parts.slice(1)], { draw });
}

// A button that posts `body` to `url`, once the person has confirmed `words`.
export function action(words, url, body, label) {
  const sentence = words[0].toUpperCase() + words.slice(1);
  const onclick = async () => {
    if (!confirm(`${sentence}?`)) return;
    try {
      await call(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
      Object.assign(outcome, { className: "", textContent: `Asked to ${words}.` });
    } catch (error) {
      Object.assign(outcome, { className: "problem", textContent: `Cannot ${words}: ${error.message}` });
    }
  };
  return h("button", { type: "button", onclick, "data-key": JSON.stringify(body) }, label ?? sentence);
}
