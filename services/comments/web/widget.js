// An article's thread: its first screen, what arrives later, and the reader's bar.

const article = document.querySelector("link[rel=canonical]")?.href ?? location.href.split("#")[0];
const key = script.dataset.key ?? article;
const order = script.dataset.order === "newest" ? "newest" : "oldest";
const thread = { heading: h("h2", { id: "heading", tabindex: -1 }, "Comments") };
const [bar, composer, inbox, status] = [h("div", { class: "row bar" }), h("div"), h("div"), h("p", { role: "status", class: "note" })];

function say(text) {
  status.textContent = text;
}

function headline() {
  const count = thread.discussion?.comment_count;
  thread.heading.textContent = count ? counted(count, "comment") : "No comments yet";
}

// At most once a second, however many comments arrive.
function recount() {
  thread.recounting ??= pause(1000).then(async () => {
    thread.recounting = null;
    thread.discussion = await api("GET", `discussions/${thread.id}`).catch(() => thread.discussion);
    headline();
  });
}

// The discussion is made on first use.
async function discussion() {
  const title = [...(script.dataset.title || document.title || key)].slice(0, 200).join("");
  thread.discussion ??= await api("POST", "discussions", { key, title });
  return `discussions/${thread.id}`;
}

function posted(comment) {
  const parent = nodes.get(comment.parent_id);
  if (parent && !nodes.has(comment.id)) parent.comment.reply_count += 1;
  show(comment);
  say(comment.status === "held" ? "Thank you. It will show once it has been checked." : "Posted.");
}

function arrived(comment) {
  const known = nodes.get(comment.id);
  const parent = nodes.get(comment.parent_id);
  const isNew = new Date(comment.creation_date).getTime() >= Math.floor(thread.openedAt);
  recount();
  // Only its author has the text of a comment that is held.
  if (known?.comment.status === "held" && comment.status === "held") return;
  const list = comment.parent_id ? parent?.replies : thread.comments;
  if (!known && !(list && (isNew || list.spans(comment.creation_date)))) return;
  if (!known && parent && comment.status === "visible") parent.comment.reply_count += 1;
  show(comment);
  if (!known && comment.status === "visible" && comment.author_id !== session.user?.id) say(`New comment by ${comment.author_name}.`);
}

async function reveal() {
  const id = location.hash.match(/^#comment-([0-9a-f-]{36})$/)?.[1];
  if (!id) return;
  if (!nodes.has(id)) {
    const path = await api("GET", `comments/${id}/ancestors`).catch(() => null);
    if (path?.items[0].discussion_id !== thread.id) return say("That comment is not here any more.");
    for (const comment of path.items) show(comment);
    // Those that were shown without their parent move below it.
    for (const node of [...nodes.values()]) show(node.comment);
  }
  for (const node of nodes.values()) node.article.classList.toggle("linked", node.comment.id === id);
  nodes.get(id)?.article.focus();
}

function notifications() {
  const [list, mark] = [h("ul", { class: "inbox" }), `read ${session.user.id}`];
  const all = new Map();
  const unread = () => [...all.keys()].filter((number) => number > (stored("localStorage", mark) ?? 0)).length;
  const label = () => {
    toggle.textContent = unread() ? `Notifications (${unread()})` : "Notifications";
  };
  const line = ({ kind, author_name, excerpt, comment_id, discussion_id, discussion_key, discussion_title, creation_date }) => {
    const page = discussion_id === thread.id ? "" : /^(https?:\/\/|\/[^/\\])/.test(discussion_key) ? discussion_key.split("#")[0] : null;
    const words = [h("bdi", { class: "name" }, author_name ?? ""), kind === "reply" ? " replied in " : " commented in ", h("bdi", {}, discussion_title)];
    return h("li", {}, page === null ? words : h("a", { href: `${page}#comment-${comment_id}` }, words), " ", when(creation_date), h("p", { dir: "auto" }, excerpt));
  };
  const take = (notification) => {
    all.set(notification.number, notification);
    list.replaceChildren(...[...all.values()].sort((a, b) => b.number - a.number).slice(0, 20).map(line));
    label();
  };
  const toggle = button("Notifications", () => {
    const isOpen = toggle.ariaExpanded !== "true";
    toggle.ariaExpanded = isOpen;
    inbox.replaceChildren(...(isOpen ? [all.size ? list : h("p", { class: "note" }, "Replies to you will show here.")] : []));
    stored("localStorage", mark, Math.max(0, ...all.keys()));
    label();
  }, { "aria-expanded": "false" });
  const user = session.user;
  api("GET", "user/notifications?order=newest").catch(() => ({ items: [] })).then(({ items }) => {
    items.forEach(take);
    if (session.user === user) thread.hush = listen("user/notifications/stream", items[0]?.number ?? 0, take);
  });
  return toggle;
}

function follow() {
  const set = (isOn) => {
    toggle.ariaPressed = isOn;
  };
  const toggle = button("Follow", async () => {
    const isOn = toggle.ariaPressed !== "true";
    await api(isOn ? "POST" : "DELETE", `${await discussion()}/follow`);
    set(isOn);
  }, { "aria-pressed": "false" });
  if (thread.discussion) api("GET", `discussions/${thread.id}/follow`).then(({ following }) => set(following), () => {});
  return toggle;
}

const write = form({
  label: "Add a comment",
  action: "Post",
  submit: async (content, headers) => posted(await api("POST", `${await discussion()}/comments`, { content }, headers)),
});

function greet() {
  const { user, provider } = session;
  thread.hush?.();
  inbox.replaceChildren();
  const link = script.dataset.loginUrl && h("a", { href: script.dataset.loginUrl }, "Log in to comment");
  const guest = provider ? button("Log in to comment", openLogin, { class: "main" }) : link;
  const own = user && [h("bdi", { class: "name" }, user.name ?? user.id), notifications(), follow(), provider && button("Log out", () => logIn(null))];
  bar.replaceChildren(...(own ?? [guest]).filter(Boolean));
  const isLocked = thread.discussion?.locked && !user?.moderator;
  // A draft outlasts a login that has ended.
  const draft = (user || write.querySelector("textarea").value) && write;
  composer.replaceChildren(isLocked ? h("p", { class: "note" }, "This discussion is closed.") : draft || "");
  for (const node of nodes.values()) node.render();
}

async function load(root) {
  const screen = await api("GET", `thread?${new URLSearchParams({ key, order })}`);
  Object.assign(thread, { id: screen.id, discussion: screen.discussion, openedAt: screen.last_event_id / 1000 });
  thread.comments = new Replies(`discussions/${thread.id}/comments`, order === "newest");
  Object.assign(thread.comments, { cursor: screen.cursors[thread.id], isWhole: !screen.cursors[thread.id] });
  thread.comments.offer("Show more comments");
  for (const comment of screen.items) {
    const node = show(comment);
    if (node) node.replies.cursor = screen.cursors[comment.id];
  }
  headline();
  root.replaceChildren(h("div", { class: "top" }, thread.heading, bar), inbox, composer, status, thread.comments.list, thread.comments.more);
  listen(`discussions/${thread.id}/stream`, screen.last_event_id, arrived);
  addEventListener("hashchange", reveal);
  session.changed = greet;
  greet();
  reveal();
}

async function fillCounts() {
  const all = [...document.querySelectorAll("[data-graff-count]")];
  // So few that their keys fit any proxy's limit on a URL.
  for (let start = 0; start < all.length; start += 25) {
    const some = all.slice(start, start + 25);
    const { counts } = await api("GET", `counts?${new URLSearchParams(some.map((it) => ["key", it.dataset.graffCount]))}`);
    for (const element of some) element.textContent = counted(counts[element.dataset.graffCount], "comment");
  }
}

function start() {
  fillCounts();
  if ("countsOnly" in script.dataset) return;
  const host = document.getElementById("graff-comments") ?? h("div", { id: "graff-comments" });
  if (!host.isConnected) document.body.contains(script) ? script.after(host) : document.body.append(host);
  const retry = button("Load comments", () => load(root));
  const root = h("section", { "aria-labelledby": "heading" }, thread.heading, retry);
  styled(host.attachShadow({ mode: "open" })).append(root);
  retry.click();
  startSession();
}

window.Graff = { setToken: (token) => logIn({ access_token: token }) };
document.readyState === "loading" ? addEventListener("DOMContentLoaded", start) : start();
