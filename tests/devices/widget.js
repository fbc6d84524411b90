// Two readers hold a conversation on a page of another origin, and a moderator steps in.
// It takes {service, port, tokens: {ann, bob, mod}, deep}, where `deep` is a comment far down in /story.

const { assert, given, inBrowser, inspect, newsSite, press, sees, PHONE } = require("./browser.js");

const site = newsSite('data-token-url="/token"');
const comment = (page, text) => page.getByRole("article").filter({ hasText: text });

async function write(page, label, text) {
  await page.getByRole("textbox", { name: label }).fill(text);
  await page.keyboard.press("Control+Enter");
}

async function conversation(ann, bob) {
  await sees(bob, "No comments yet");
  // By keyboard alone.
  await ann.getByRole("button", { name: "Follow" }).focus();
  await ann.keyboard.press("Enter");
  await ann.getByRole("button", { name: "Follow", pressed: true }).waitFor();
  await ann.keyboard.press("Tab");
  await ann.keyboard.type("Two years, and **worth it**. The old timetable is at https://trams.example/1962.");
  await ann.keyboard.press("Tab");
  await ann.keyboard.press("Enter");
  await comment(bob, "worth it").locator("strong").waitFor();

  await press(comment(bob, "worth it"), /^Reply/);
  await write(bob, /^Reply to/, "Is the cycle lane open to?");
  await sees(ann, "open to?");
  await press(comment(bob, "open to?"), /^Edit/);
  await write(bob, "Your comment", "Is the cycle lane open too?");
  await press(comment(ann, "open too?"), /^Reply/);
  await write(ann, /^Reply to/, "From Monday.\n\n> Cyclists keep to the north side.");
  await sees(bob, "From Monday.");
  await press(bob, "Notifications (1)");
  await bob.getByRole("link", { name: /replied in The bridge reopens/ }).click();
  await bob.locator("article.linked:focus").filter({ hasText: "From Monday." }).waitFor();
  await sees(ann, "3 comments");
  assert.equal(await ann.getByRole("article").count(), 3);
}

async function moderation(open, ann, bob, moderator) {
  await write(bob, "Add a comment", "Nonsense <img src=x onerror=alert(1)> [here](javascript:alert(2))");
  await press(comment(ann, "Nonsense <img"), /^Report/);
  await write(ann, "What is wrong with it?", "Off topic <b>again</b>");
  await sees(ann, "Reported.");
  await write(bob, "Add a comment", "Win at the casino");
  await sees(bob, "Waiting for a moderator.");
  const desk = await open(`${given.service}/moderate#token=${given.tokens.mod}`);
  await sees(desk, "Off topic <b>again</b>");
  await inspect(desk, "moderate");
  assert.equal(await ann.getByText("casino").count(), 0);
  await press(desk.getByRole("listitem").filter({ hasText: "Win at the casino" }), "Approve");
  await press(comment(bob, "casino").filter({ hasNotText: "Waiting" }), /^Delete/);
  await press(comment(moderator, "Nonsense"), /^Remove/);
  for (const page of [ann, bob]) await sees(page, "Removed by a moderator.");
  await comment(ann, "casino").waitFor({ state: "detached" });
  assert.equal(await bob.getByText("Nonsense").count(), 0);
  for (const [tab, text] of [["Audit trail", "approve"], ["Bans", "Nobody is banned."], ["Discussions", "2,500 comments"]]) {
    await desk.getByRole("link", { name: tab }).click();
    await sees(desk, text);
    await inspect(desk, `moderate-${tab.split(" ")[0]}`);
  }
}

async function longStory(open) {
  const page = await open(`${site}/story`, PHONE);
  await sees(page, "2,500 comments");
  assert.equal(await page.getByRole("article").count(), 40);
  for (const more of [/^Show \d+ repl/, "Show more comments"]) {
    const shown = await page.getByRole("article").count();
    await press(page, more);
    await page.getByRole("article").nth(shown).waitFor();
  }
  await page.goto(`${site}/story?from=mail#comment-${given.deep}`);
  await page.locator(`#comment-${given.deep}.linked:focus`).waitFor();
  await inspect(page, "widget-long");
  await page.goto(`${site}/front`);
  await sees(page, "2,500 comments");
}

inBrowser(async (open) => {
  const reader = async (name, options) => {
    const page = await open(null, options);
    await page.context().addCookies([{ name: "token", value: given.tokens[name], url: site }]);
    await page.goto(`${site}/bridge`);
    return page;
  };
  const [ann, bob] = [await reader("ann"), await reader("bob", { ...PHONE, colorScheme: "dark" })];
  await conversation(ann, bob);
  await moderation(open, ann, bob, await reader("mod"));
  await inspect(ann, "widget-desktop");
  await inspect(bob, "widget-phone");
  await longStory(open);
});
