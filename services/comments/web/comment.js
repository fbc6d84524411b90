// One comment with its replies, and the form that writes one.

// By id. The discussion's own list is among them.
const nodes = new Map();
const TOMBSTONES = { removed: "Removed by a moderator.", deleted: "Deleted.", held: "Waiting for a moderator." };

function form({ label, action, text = "", submit, cancel, isOptional }) {
  const area = h("textarea", { "aria-label": label, placeholder: label, rows: 3, dir: "auto", required: !isOptional });
  area.value = text;
  // A second click after a lost answer posts nothing twice.
  let key;
  const renewKey = () => {
    key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  };
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(element, async () => {
      await submit(area.value, { "idempotency-key": key });
      area.value = "";
      renewKey();
      cancel?.();
    });
  };
  const onkeydown = (event) => {
    if (event.key === "Escape") cancel?.();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  };
  const buttons = h("div", { class: "row" }, h("button", { class: "main" }, action), cancel && button("Cancel", cancel));
  const element = h("form", { onsubmit, onkeydown, oninput: renewKey }, area, buttons);
  renewKey();
  return element;
}

// A list that loads on demand, and takes comments in any order.
class Replies {
  constructor(path, isNewestFirst) {
    Object.assign(this, { path, isNewestFirst, cursor: null, isWhole: false });
    this.list = h("ul");
    this.more = button("", () => this.load(), { class: "more", hidden: true });
  }

  offer(label) {
    this.more.textContent = label;
    this.more.hidden = this.isWhole;
  }

  async load() {
    const page = await api("GET", `${this.path}${this.cursor ? `?cursor=${this.cursor}` : ""}`);
    const fresh = page.items.find((comment) => !nodes.has(comment.id));
    // One that a link led to may have been shown without its parent.
    for (const comment of page.items) show(nodes.get(comment.id)?.comment ?? comment);
    [this.cursor, this.isWhole] = [page.next_cursor, !page.next_cursor];
    this.more.hidden = this.isWhole;
    nodes.get(page.items[0]?.parent_id)?.count();
    nodes.get(fresh?.id)?.article.focus({ preventScroll: true });
  }

  // Whether a comment of this date belongs among those that it has, so that no later page would bring it.
  spans(date) {
    const last = this.list.lastElementChild?.node.comment.creation_date;
    return this.isWhole || (last !== undefined && new Date(date) >= new Date(last) === this.isNewestFirst);
  }

  put(node) {
    const isAfter = (other) => (other.comment.place > node.comment.place) !== this.isNewestFirst;
    this.list.insertBefore(node.item, [...this.list.children].find((item) => isAfter(item.node)) ?? null);
  }
}

class Node {
  constructor(comment) {
    this.replies = new Replies(`comments/${comment.id}/replies`, false);
    this.article = h("article", { tabindex: -1, id: `comment-${comment.id}` });
    this.slot = h("div");
    this.item = h("li", {}, this.article, this.slot, this.replies.list, this.replies.more);
    this.item.node = this;
    this.replies.isWhole = comment.reply_count === 0;
  }

  count() {
    const missing = this.comment.reply_count - this.replies.list.children.length;
    this.replies.isWhole ||= missing <= 0;
    this.replies.offer(`Show ${counted(missing, "reply", "replies")}`);
  }

  // One form at a time. The focus goes back to the comment when it closes.
  open(options) {
    const cancel = () => {
      this.slot.replaceChildren();
      this.article.focus();
    };
    this.slot.replaceChildren(form({ ...options, cancel }));
    this.slot.querySelector("textarea").focus();
  }

  actions() {
    const { id, content, status, author_id, author_name } = this.comment;
    const [user, path] = [session.user, `comments/${id}`];
    const [isOwn, isVisible] = [user?.id === author_id, status === "visible"];
    const isOpen = !thread.discussion?.locked || user?.moderator;
    const act = (label, run) => button(label, run, { "aria-label": `${label}: comment by ${author_name}` });
    const write = (method, path) => async (content, headers) => posted(await api(method, path, { content }, method === "POST" ? headers : {}));
    const drop = async (question, status) => {
      if (!confirm(question)) return;
      await api("DELETE", path);
      show({ ...this.comment, status, content: "", content_html: "", author_id: null, author_name: null });
      say(TOMBSTONES[status]);
    };
    const report = async (reason) => {
      await api("POST", `${path}/reports`, { reason });
      say("Reported. Thank you.");
    };
    if (!user || !author_id) return [];
    const mayDelete = isOwn && this.replies.list.children.length + this.comment.reply_count === 0;
    return [
      isVisible && isOpen && act("Reply", () => this.open({ label: `Reply to ${author_name}`, action: "Post reply", submit: write("POST", `${path}/replies`) })),
      isOwn && isOpen && act("Edit", () => this.open({ label: "Your comment", action: "Save", text: content, submit: write("PATCH", path) })),
      mayDelete && act("Delete", () => drop("Delete your comment?", "deleted")),
      !mayDelete && user.moderator && act("Remove", () => drop("Remove this comment?", "removed")),
      !isOwn && isVisible && act("Report", () => this.open({ label: "What is wrong with it?", action: "Send report", submit: report, isOptional: true })),
    ];
  }

  render() {
    const { id, parent_id, status, author_name, creation_date, edit_date, content_html } = this.comment;
    const hadFocus = this.article.matches(":focus-within");
    const header = h("div", { class: "by" },
      author_name && h("bdi", { class: "name" }, author_name),
      h("a", { href: `#comment-${id}` }, when(creation_date)),
      edit_date && status === "visible" && h("span", {}, "edited"),
      parent_id && !nodes.has(parent_id) && h("a", { href: `#comment-${parent_id}` }, "Show what it replies to"));
    const note = TOMBSTONES[status] && h("p", { class: "note" }, TOMBSTONES[status]);
    this.article.ariaLabel = author_name ? `Comment by ${author_name}` : TOMBSTONES[status];
    this.article.replaceChildren(...[header, rendered(content_html), note, h("div", { class: "row quiet" }, this.actions())].filter(Boolean));
    this.count();
    if (hadFocus) this.article.focus();
  }
}

// Adds a comment, changes it, or takes it away.
function show(comment) {
  const parent = nodes.get(comment.parent_id);
  const node = nodes.get(comment.id) ?? new Node(comment);
  if (comment.status === "deleted" && comment.reply_count === 0) {
    if (node.item.matches(":focus-within")) (parent?.article ?? thread.heading).focus();
    node.item.remove();
    if (nodes.delete(comment.id) && parent) parent.comment.reply_count = Math.max(0, parent.comment.reply_count - 1);
    parent?.render();
    return undefined;
  }
  // Dates differ in their digits, and those of an import may be equal.
  node.comment = { ...comment, place: `${comment.creation_date.slice(0, -1)} ${comment.id}` };
  nodes.set(comment.id, node);
  const home = parent?.replies ?? thread.comments;
  if (node.item.parentNode !== home.list) {
    home.put(node);
    parent?.render();
  }
  node.render();
  return node;
}
