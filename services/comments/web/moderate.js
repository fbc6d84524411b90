// The moderators' page: the queue, the latest discussions, bans and the audit trail.

const [bar, view] = [h("div", { class: "row bar" }), h("div")];
const status = h("p", { role: "status", class: "note" });
const named = (name) => h("bdi", { class: "name" }, name ?? "Nobody");

function linked({ key, title }, comment) {
  const target = /^https?:\/\//.test(key) && `${key.split("#")[0]}${comment ? `#comment-${comment.id}` : ""}`;
  return target ? h("a", { href: target, rel: "noreferrer" }, title) : h("bdi", {}, title);
}

// A button that says what it did, and may take its item off the list.
function act(label, done, run, isFinal) {
  return button(label, async (element) => {
    if ((await run(element)) === false) return;
    status.textContent = done;
    if (!isFinal) return;
    const item = element.closest("li");
    (item.nextElementSibling ?? item.previousElementSibling ?? view).querySelector("button, h2")?.focus();
    item.remove();
  });
}

function commentActions({ id, author_id, author_name, last_update_date: seen }, isFinal) {
  const decide = (status) => () => api("PATCH", `moderation/comments/${id}`, { status, seen });
  const ban = () => confirm(`Ban ${author_name} for good?`) && api("PUT", `moderation/bans/${encodeURIComponent(author_id)}`, {});
  return h("div", { class: "row" },
    act("Approve", "Approved.", decide("visible"), isFinal),
    act("Remove", "Removed.", decide("removed"), isFinal),
    author_id && act("Ban author", `${author_name} is banned.`, ban));
}

function queued({ comment, discussion, reason, report_count, reports, since }) {
  const complaints = reports.filter((it) => it.reason).map((it) => h("blockquote", { dir: "auto" }, it.reason));
  return [
    h("div", { class: "by" }, named(comment.author_name), when(since), linked(discussion, comment)),
    rendered(comment.content_html),
    h("p", { class: "note" }, `Here because ${reason}${report_count ? ` (${counted(report_count, "report")})` : ""}.`),
    ...complaints,
    commentActions(comment, true),
  ];
}

function discussed(discussion) {
  const lock = act("Locked", "Saved.", async (element) => {
    const locked = element.ariaPressed !== "true";
    await api("PATCH", `moderation/discussions/${discussion.id}`, { locked });
    element.ariaPressed = locked;
  });
  lock.ariaPressed = discussion.locked;
  const drop = () => confirm(`Delete it with its ${counted(discussion.comment_count, "comment")}?`) && api("DELETE", `discussions/${discussion.id}`);
  return [
    h("div", { class: "by" }, linked(discussion), h("span", {}, counted(discussion.comment_count, "comment")), when(discussion.last_update_date)),
    h("div", { class: "row" }, lock, act("Delete", "Deleted.", drop, true)),
  ];
}

function banned({ id, name, until }) {
  return [
    h("div", { class: "by" }, named(name || id), h("span", {}, until ? `until ${new Date(until).toLocaleString()}` : "for good")),
    h("div", { class: "row" }, act("Lift ban", "Lifted.", () => api("DELETE", `moderation/bans/${encodeURIComponent(id)}`), true)),
  ];
}

function audited({ action, moderator_id, user_id, comment_id, note, creation_date }) {
  const inspect = async (element) => {
    const comment = await api("GET", `moderation/comments/${comment_id}`);
    element.replaceWith(rendered(comment.content_html), h("p", { class: "note" }, `It is ${comment.status}.`), commentActions(comment));
  };
  return [
    h("div", { class: "by" }, named(moderator_id ?? "Automatic or erased"), h("span", {}, action.replace("_", " ")), user_id && h("bdi", {}, user_id), when(creation_date)),
    note && h("p", { dir: "auto" }, note),
    comment_id && button("Show comment", inspect),
  ];
}

const VIEWS = {
  queue: ["Queue", "moderation/queue?order=oldest", queued, "Nothing waits for a decision."],
  discussions: ["Discussions", "discussions?order=newest", discussed, "There are no discussions yet."],
  bans: ["Bans", "moderation/bans?", banned, "Nobody is banned."],
  audit: ["Audit trail", "moderation/audit?order=newest", audited, "No moderator has acted yet."],
};

function askForToken() {
  const field = h("input", { type: "password", "aria-label": "A moderator's token", placeholder: "A moderator's token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    logIn({ access_token: field.value.trim() }).then(() => {
      status.textContent = session.user ? "" : "That token is not accepted.";
    });
  };
  return h("form", { class: "row", onsubmit }, field, h("button", { class: "main" }, "Log in"));
}

function route() {
  const current = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "queue";
  const [title, path, item, empty] = VIEWS[current];
  bar.replaceChildren(...(session.user ? [named(session.user.name ?? session.user.id), button("Log out", () => logIn(null))] : []));
  if (!session.user) return view.replaceChildren(session.provider ? button("Log in", openLogin, { class: "main" }) : askForToken());
  const tabs = Object.entries(VIEWS).map(([name, [title]]) => h("a", { href: `#${name}`, "aria-current": name === current && "page" }, title));
  const list = h("ul", { class: "cases" });
  let cursor = "";
  const more = button("Show more", async () => {
    const page = await api("GET", path + cursor);
    list.append(...page.items.map((it) => h("li", {}, item(it).filter(Boolean))));
    cursor = `&cursor=${page.next_cursor}`;
    if (!page.next_cursor) more.replaceWith(list.children.length ? "" : h("p", { class: "note" }, empty));
  });
  view.replaceChildren(h("nav", { class: "row" }, tabs), h("h2", { tabindex: -1 }, title), list, more);
  more.click();
}

styled(document).querySelector("main").append(h("div", { class: "top" }, h("h1", {}, "Moderation"), bar), status, view);
addEventListener("hashchange", route);
session.changed = route;
// The site may link here with a token, which then leaves the address bar and the history.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) history.replaceState(null, "", location.pathname);
given ? logIn({ access_token: given }) : startSession();
