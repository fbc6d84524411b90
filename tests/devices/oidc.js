// A reader logs in to the widget through Keycloak. It takes {service, port}.

const { assert, given, inBrowser, newsSite, press, sees } = require("./browser.js");

const site = newsSite("");

inBrowser(async (open) => {
  const page = await open(`${site}/bridge`);
  const [popup] = await Promise.all([page.waitForEvent("popup"), press(page, "Log in to comment")]);
  await popup.locator("#username").fill("ann");
  await popup.locator("#password").fill("secret");
  await popup.locator("#kc-login").click();
  await sees(page, "Ann Example");

  // The login lasts through a new page, and a token that is refused is renewed.
  await page.evaluate(() => {
    const key = sessionStorage.key(0);
    sessionStorage[key] = JSON.stringify({ ...JSON.parse(sessionStorage[key]), access_token: "expired" });
  });
  await page.reload();
  await page.getByRole("textbox", { name: "Add a comment" }).fill("From a browser");
  await press(page, "Post");
  await page.getByRole("article", { name: "Comment by Ann Example" }).waitFor();

  // The provider logs her in again without a word, so a page of another origin must get nothing of it.
  await page.goto(`${site.replace("localhost", "127.0.0.1")}/bridge`);
  const overheard = await page.evaluate(async (service) => {
    const heard = [];
    addEventListener("message", (event) => heard.push(event.data));
    const popup = window.open(`${service}/login`);
    while (!popup.closed) await new Promise((resolve) => setTimeout(resolve, 500));
    return heard;
  }, given.service);
  assert.deepEqual(overheard, []);
});
