// Someone on call, at the console. It takes {url, scene}, and what that scene needs.

const http = require("node:http");
const { assert, given, inBrowser, inspect, press, sees, PHONE } = require("./browser.js");

const WIDE = { viewport: { width: 1240, height: 800 } };
const DARK = { ...WIDE, colorScheme: "dark" };
const part = (page, title) => page.locator("section").filter({ has: page.getByRole("heading", { name: title, exact: true }) });
const row = (place, text) => place.getByRole("row").filter({ hasText: text });
const state = (page, text) => sees(page.locator(".state"), text);
const lines = (page, title) => page.getByRole("img", { name: `${title} over time` }).first().locator(".line[d*='L']").first().waitFor({ state: "attached" });

// By way of the overview.
async function visit(open, kind, options = WIDE) {
  const page = await open(given.url, options);
  await row(page, kind).getByRole("link").click();
  await page.getByRole("heading", { name: kind }).waitFor();
  return page;
}

async function decide(page, verb) {
  await press(page, new RegExp(`^${verb} revision`));
  await sees(page, `Asked to ${verb.toLowerCase()} revision`);
}

const scenes = {
  async empty(open) {
    const page = await open(given.url, WIDE);
    await sees(page, "No resources.");
    assert.equal(await page.title(), "Graff");
    await inspect(page, "console-overview-empty");
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await press(page, "Light or dark");
    await page.reload();
    assert.notEqual(await background(), light);
    await page.goto(`${given.url}#/GraffSwitch/default/absent`);
    await sees(page, "there is no GraffSwitch default/absent");
  },

  // A resource that nothing has happened to.
  async idle(open) {
    const page = await visit(open, given.kind);
    for (const text of given.texts) await sees(page, text);
    await inspect(page, `console-${given.name}`);
  },

  async overview(open) {
    for (const [name, options] of [["light", WIDE], ["dark", DARK], ["phone", PHONE]]) {
      const page = await open(given.url, options);
      await row(page, "Ready").first().waitFor();
      assert.match(await page.getByRole("row").nth(1).innerText(), new RegExp(given.first));
      await inspect(page, `console-overview-${name}`);
      await page.getByRole("searchbox").fill("no such thing");
      await sees(page, "Nothing matches.");
    }
  },

  async canary(open) {
    const page = await visit(open, "GraffSwitch");
    await sees(row(page, "GET /api/projects/{id}"), "$.price");
    const price = page.getByRole("article").filter({ hasText: "$.price" }).first();
    assert.match(await price.locator("pre").first().innerText(), /^\d+\.9[89]/);
    await lines(page, "Latency");
    await lines(part(page, "Canary beside the stable pods"), "Latency");
    await sees(part(page, "Timeline"), "AwaitingApproval");
    await inspect(page, "console-switch");
    await decide(page, "Abort");
    await state(page, "Aborted");
    await sees(part(page, "History"), "RolledBack");
    await decide(page, "Retry");
    await state(page, "AwaitingApproval");
    await decide(page, "Promote");
    await sees(part(page, "History"), "Promoted");

    await page.getByRole("link", { name: "GET /api/tags" }).click();
    await sees(page, "The proxy holds no recent mismatch.");
    await lines(part(page, "GET /api/tags"), "Mismatches");
    await inspect(await visit(open, "GraffSwitch", { ...PHONE, colorScheme: "dark" }), "console-switch-phone");
  },

  async sync(open) {
    const page = await visit(open, "GraffSwitch");
    const orders = row(part(page, "Sync"), "orders");
    await sees(orders, "is string in 1 row");
    assert.deepEqual((await orders.getByRole("cell").allInnerTexts()).slice(1, 3), ["301", "301"]);
    await sees(orders, "equal");
    await sees(part(page, "Sync"), /^\d+ s$/);
    await inspect(page, "console-sync");
    assert.equal(await page.getByRole("button", { name: "Retry its sync" }).count(), 0);
  },

  async dropped(open) {
    const page = await visit(open, "GraffSwitch");
    await state(page, "CollectionDropped");
    await press(page, "Retry its sync");
    await sees(page, "Asked to retry its sync.");
  },

  async release(open) {
    const page = await visit(open, "BundleRelease");
    assert.equal(await page.locator("[aria-current=step]").innerText(), "50%");
    await lines(page, "Devices");
    await sees(part(page, "Patches").locator(".facts"), /[\d.]+ kB/);
    await sees(part(page, "Timeline"), "Published");
    await page.getByRole("button", { name: /^Promote revision \w+ from 50%$/ }).waitFor();
    await inspect(page, "console-release");
    await decide(page, "Abort");
    await state(page, "Aborted");
    await sees(part(page, "History"), "RolledBack");
    const dark = await visit(open, "BundleRelease", DARK);
    await sees(dark, "Saved by patches");
    await inspect(dark, "console-release-dark");
  },

  // One who may only read Graff's resources, in one namespace.
  async viewer(open) {
    await sees(await open(given.url, WIDE), "You may not list every namespace");
    const page = await visit(open, "BundleRelease");
    await sees(part(page, "Adoption"), 'cannot get resource "secrets"');
    await sees(part(page, "Timeline"), 'cannot list resource "events"');
    await press(page, /^Retry revision/);
    await sees(page, 'cannot patch resource "bundlereleases"');
    await sees(part(page, "History"), "RolledBack");
    await inspect(page, "console-viewer");
  },

  async flows(open) {
    const page = await visit(open, "CommentCluster");
    await sees(part(page, "Dead letters"), "the push service answered 500");
    await sees(part(page, "Flows"), "compensated");
    await state(page, "Waiting");
    await inspect(page, "console-site");
    for (const [name, about, marks] of [["saga", "import", ["compensates ", "compensated"]], ["expiry", given.unanswered, ["timedout", "completed"]]]) {
      await page.getByRole("searchbox").fill(about);
      await press(page, "Find");
      await page.waitForURL(/about=/);
      await row(part(page, "Flows"), marks[1]).getByRole("link").first().click();
      for (const mark of marks) await sees(page.locator(".sequence"), mark);
      await inspect(page, `console-flow-${name}`);
      await page.getByRole("navigation").getByRole("link", { name: "app" }).click();
    }
    await press(part(page, "Dead letters"), "Retry");
    await sees(part(page, "Dead letters"), "None.");
    await page.goto(`${page.url()}?about=${given.reply}`);
    await part(page, "Flows").getByRole("link").first().click();
    for (const mark of ["comment.published", "notification.deliver", "dead", "retried"]) await sees(page.locator(".sequence"), mark);
    await press(page, "Light or dark");
    await inspect(page, "console-flow-retried");
    await page.goto(page.url().replace(/flow=.*/, "flow=absent"));
    await sees(page, "seven days");
  },

  async storeless(open) {
    const page = await visit(open, "CommentCluster");
    await sees(part(page, "Flows").getByRole("alert"), "the store");
    await sees(part(page, "Site"), "Last backup");
    await state(page, "Impaired");
    await inspect(page, "console-site-away");
  },

  // What an upstream wrote stays text, and another site gets nothing.
  async hostile(open) {
    const page = await visit(open, "GraffSwitch");
    await sees(part(page, "Differences"), given.text);
    await sees(part(page, "Suggested rules"), "$.requestId");
    assert.equal(await page.locator("main img").count(), 0);
    await inspect(page, "console-text");

    http.createServer((_, response) => response.setHeader("content-type", "text/html").end(`<iframe src="${given.url}"></iframe>`)).listen(given.port, "127.0.0.1");
    const other = await open(`http://127.0.0.1:${given.port}/`);
    const statuses = [];
    other.on("response", (response) => statuses.push(response.status()));
    const outcomes = await other.evaluate(async (api) => {
      const body = JSON.stringify({ verb: "Retry", route: null, words: "retry its routes" });
      const calls = [fetch(`${api}resources`), fetch(`${api}GraffSwitch/default/app/decisions`, { method: "POST", mode: "no-cors", body })];
      return (await Promise.allSettled(calls)).map((it) => it.status);
    }, `${given.url}api/`);
    assert.deepEqual([outcomes, statuses.filter((it) => it < 400)], [["rejected", "rejected"], []]);
    assert.equal(await other.frames()[1].locator("#theme").count(), 0);
  },

  // Prints the milliseconds from asking for the overview until all resources are counted on it.
  async timed(open) {
    const times = [];
    for (let round = 0; round < 5; round++) {
      const [page, began] = [await open(null, WIDE), performance.now()];
      await page.goto(given.url);
      await page.waitForFunction((text) => document.body.textContent.includes(text), `Show more of ${given.count.toLocaleString("en")}`);
      times.push(performance.now() - began);
      await page.close();
    }
    console.log(JSON.stringify(times));
  },
};

inBrowser(scenes[given.scene]);
