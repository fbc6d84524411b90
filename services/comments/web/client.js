// The reader's login, calls to the API, and event streams.
// biome-ignore-all lint/correctness/noUnusedVariables: the files joined after this one call these.

const script = document.currentScript;
const base = new URL(".", script.src).href;
const session = { token: null, refresh: null, user: null, provider: null, changed() {} };
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

// A browser may refuse storage.
function stored(storage, name, value) {
  const key = `graff ${name} ${base}`;
  try {
    if (value !== undefined) window[storage].setItem(key, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

function keep(tokens) {
  [session.token, session.refresh] = [tokens?.access_token, tokens?.refresh_token];
  if (session.provider) stored("sessionStorage", "tokens", { access_token: session.token, refresh_token: session.refresh });
}

async function logIn(tokens) {
  keep(tokens);
  session.user = session.token ? await api("GET", "user").catch(() => null) : null;
  session.changed();
}

// A new token: from the site, or for the refresh token. Calls that need one at once share it.
function renew() {
  const ask = async () => {
    if (script.dataset.tokenUrl) {
      const answer = await fetch(script.dataset.tokenUrl, { credentials: "include", cache: "no-store" });
      return { access_token: answer.ok ? (await answer.text()).trim() : null };
    }
    if (!session.refresh) return null;
    const form = { grant_type: "refresh_token", refresh_token: session.refresh, client_id: session.provider.client };
    const answer = await fetch(session.provider.token, { method: "POST", body: new URLSearchParams(form) });
    // A provider need not send a new refresh token.
    return answer.status >= 400 && answer.status < 500 ? null : { refresh_token: session.refresh, ...(await answer.json()) };
  };
  session.renewal ??= ask().then(keep).finally(() => {
    session.renewal = null;
  });
  return session.renewal;
}

async function startSession() {
  if (script.dataset.tokenUrl) await renew().catch(() => {});
  if (script.dataset.token || script.dataset.tokenUrl) return logIn({ access_token: session.token ?? script.dataset.token });
  session.provider = await fetch(`${base}login.json`).then((answer) => answer.json(), () => null);
  // The page may have given a token meanwhile.
  if (!session.token) await logIn(session.provider && stored("sessionStorage", "tokens"));
}

function openLogin() {
  session.popup = window.open(`${base}login`, "graff-login", "popup,width=480,height=640");
  if (!session.popup) throw new Error("Allow pop-ups to log in.");
}

addEventListener("message", (event) => {
  if (session.popup && event.source === session.popup && event.origin === new URL(base).origin) logIn(event.data);
});

async function send(path, options, isSigned) {
  const ask = () => {
    const headers = { ...options.headers, ...(isSigned && { authorization: `Bearer ${session.token}` }) };
    return fetch(`${base}api/v1/${path}`, { ...options, headers }).catch(() => {
      throw new Error("The comment service can't be reached.");
    });
  };
  let answer = await ask();
  if (answer.status === 401) {
    await renew();
    if (session.token) answer = await ask();
  }
  if (answer.status === 401 && session.user) {
    await logIn(null);
    throw new Error("Your login has ended. Log in again.");
  }
  if (answer.ok) return answer;
  const { detail = `The service answered ${answer.status}` } = await answer.json().catch(() => ({}));
  throw Object.assign(new Error(`${detail[0].toUpperCase()}${detail.slice(1)}.`), { status: answer.status });
}

// A public read goes without a token, so that it needs no preflight and a gateway may answer it.
async function api(method, path, body, headers) {
  const isSigned = method !== "GET" || /^(user|moderation)|\/follow$/.test(path);
  const answer = await send(path, { method, body: body && JSON.stringify(body), headers }, isSigned);
  return answer.status < 202 ? answer.json() : null;
}

// Calls `take` with each event until the function that it returns is called. Unlike EventSource it sends a token and
// comes back after any status. It rests while the tab is hidden, as a browser has few connections to one host.
function listen(path, lastId, take) {
  let [abort, isOver] = [null, false];
  const read = async () => {
    abort = new AbortController();
    const answer = await send(lastId == null ? path : `${path}?last_event_id=${lastId}`, { signal: abort.signal }, path.startsWith("user"));
    const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      // Three heartbeats.
      const silence = setTimeout(() => abort.abort(), 45000);
      const { done, value } = await reader.read().finally(() => clearTimeout(silence));
      if (done) return;
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop();
      for (const lines of blocks.map((block) => block.split("\n"))) {
        const field = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
        lastId = field("id: ") ?? lastId;
        if (field("data: ")) take(JSON.parse(field("data: ")));
      }
    }
  };
  document.addEventListener("visibilitychange", () => document.hidden && abort?.abort());
  (async () => {
    for (let failures = 0; !isOver; await pause(Math.min(30000, 500 * 2 ** failures) * (0.5 + Math.random()))) {
      failures = document.hidden ? 0 : await read().then(() => 0, () => failures + 1);
    }
  })();
  return () => {
    isOver = true;
    abort?.abort();
  };
}
