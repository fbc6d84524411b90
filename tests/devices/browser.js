// What the scripts that drive Chromium share. Each takes its settings as JSON, and fails by throwing.
// With SCREENSHOTS set to a folder, they leave pictures there.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const http = require("node:http");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

const given = JSON.parse(process.argv[2]);
const DESKTOP = { viewport: { width: 1000, height: 800 } };
const PHONE = { viewport: { width: 375, height: 720 }, hasTouch: true, deviceScaleFactor: 2 };

// Runs `play` with a function that opens a page in a browser profile of its own.
async function inBrowser(play) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const args = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"];
  const [browser, errors] = [await chromium.launch({ executablePath, args }), []];
  const open = async (url, options = DESKTOP) => {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(60000);
    const page = await context.newPage();
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : errors.push(`a script ran: ${dialog.message()}`)));
    if (url) await page.goto(url);
    return page;
  };
  try {
    await play(open);
  } finally {
    await browser.close();
    for (const error of errors) console.error(error);
  }
  process.exit(errors.length ? 1 : 0);
}

// Nothing that axe finds serious, and nothing wider than the screen.
async function inspect(page, name) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run());
  const serious = violations.filter((it) => ["serious", "critical"].includes(it.impact));
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
  assert.deepEqual(serious.map((it) => `${name}: ${it.id}: ${it.nodes[0].html}`), []);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
}

// A news site on `given.port`, under a strict policy. Its articles embed the widget, and the cookie `token` logs a reader in.
function newsSite(attributes) {
  const respond = (request, response) => {
    const path = request.url.split("?")[0];
    if (path === "/token") return response.end(request.headers.cookie?.match(/token=([^;]*)/)?.[1] ?? "");
    response.setHeader("content-type", "text/html; charset=utf-8");
    response.setHeader("content-security-policy", `script-src ${given.service}; style-src 'nonce-own'`);
    response.end(`<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>The bridge reopens</title>
      <style nonce="own">:root { color-scheme: light dark; font-family: system-ui } main { max-width: 42em; margin: auto; padding: 0 .5em }</style>
      <main><h1>The bridge reopens</h1><p>After two years of repairs, the first tram crossed at dawn.</p>
      ${path === "/front" ? '<p data-graff-count="/story"></p>' : ""}
      <script src="${given.service}/widget.js" data-key="${path}" ${attributes} ${path === "/front" ? "data-counts-only" : ""} async></script></main>`);
  };
  http.createServer(respond).listen(given.port, "127.0.0.1");
  return `http://localhost:${given.port}`;
}

const press = (place, name) => place.getByRole("button", { name }).first().click();
const sees = (page, text) => page.getByText(text).first().waitFor();

module.exports = { assert, given, inBrowser, inspect, newsSite, press, sees, PHONE };
