// The pop-up that logs a reader in: the authorization code flow with PKCE. Its tokens go only to an allowed origin.

const encoded = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const random = () => encoded(crypto.getRandomValues(new Uint8Array(32)));

async function logIn() {
  const provider = await (await fetch("login.json")).json();
  if (!provider) throw new Error("This site has no login through OpenID Connect, or its provider is down.");
  const client = { client_id: provider.client, redirect_uri: location.origin + location.pathname };
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) {
    const [state, verifier] = [random(), random()];
    sessionStorage.setItem(`verifier ${state}`, verifier);
    const code_challenge = encoded(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier)));
    const ask = { ...client, state, code_challenge, code_challenge_method: "S256", response_type: "code", scope: "openid profile", audience: provider.audience };
    return location.replace(`${provider.authorize}${provider.authorize.includes("?") ? "&" : "?"}${new URLSearchParams(ask)}`);
  }
  const code_verifier = sessionStorage.getItem(`verifier ${answer.get("state")}`);
  sessionStorage.clear();
  if (!code_verifier || !window.opener) throw new Error("Close this window, and log in from the page that you came from.");
  if (!answer.has("code")) throw new Error(`The login was refused: ${answer.get("error_description") ?? answer.get("error")}`);
  const body = new URLSearchParams({ ...client, grant_type: "authorization_code", code: answer.get("code"), code_verifier });
  const { access_token, refresh_token, error } = await (await fetch(provider.token, { method: "POST", body })).json();
  if (!access_token) throw new Error(`The provider gave no token: ${error}`);
  // The browser delivers only the one that is for the opener's origin.
  for (const origin of new Set([location.origin, ...provider.origins.filter((origin) => origin !== "*")])) {
    window.opener.postMessage({ access_token, refresh_token }, origin);
  }
  window.close();
}

logIn().catch((error) => {
  document.querySelector("p").textContent = error.message;
});
