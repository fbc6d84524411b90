// Building elements. A string is always text.
// biome-ignore-all lint/correctness/noUnusedVariables: the files joined after this one call these.

function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

// The only HTML that is taken is what the service has rendered.
function rendered(html) {
  const element = h("div", { class: "text", dir: "auto" });
  element.innerHTML = html;
  return element;
}

function when(date) {
  const seconds = (Date.now() - new Date(date)) / 1000;
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => seconds >= size) ?? [];
  const recent = unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit) : "just now";
  const text = seconds < 7 * 86400 ? recent : new Date(date).toLocaleDateString(undefined, { dateStyle: "medium" });
  return h("time", { datetime: date, title: new Date(date).toLocaleString() }, text);
}

function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString()} ${count === 1 ? one : many}`;
}

// Runs `action` once at a time, and shows what goes wrong beside `place`. The control keeps the focus meanwhile.
async function attempt(place, action) {
  if (place.ariaBusy) return;
  place.ariaBusy = "true";
  place.problem?.remove();
  try {
    await action();
  } catch (error) {
    place.problem = h("p", { class: "problem", role: "alert" }, error.message);
    place.after(place.problem);
  }
  place.ariaBusy = null;
}

function button(label, action, properties) {
  const element = h("button", { type: "button", onclick: () => attempt(element, () => action(element)), ...properties }, label);
  return element;
}

// A style sheet that is made here needs no leave from the page's content security policy.
function styled(root) {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  root.adoptedStyleSheets = [sheet];
  return root;
}
