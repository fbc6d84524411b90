//! Holds another system's export in a temporary file, and gives it back by discussion, each parent before its replies.

use std::collections::HashMap;
use std::io;

use rusqlite::{Connection, params};
use uuid::Uuid;

use super::authors::Author;
use super::{Remark, Unreadable, html};
use crate::api::MAX_TITLE;
use crate::archive::{Chunks, Line};
use crate::article::{self, MAX_KEY};
use crate::change::MAX_DEPTH;
use crate::store::{Comment, Discussion, Review, State, User, derived_id};
use crate::time::Time;

/// In bytes. WordPress takes a quarter of it.
const MAX_HTML: usize = 256 << 10;
const STATES: [State; 4] = [State::Visible, State::Held, State::Removed, State::Deleted];

pub struct Article<'a> {
    pub key: &'a str,
    pub title: &'a str,
    pub time: Option<Time>,
    pub is_locked: bool,
    /// Its comments were not public.
    pub is_hidden: bool,
}

/// Ids are the export's. `parent` is empty at the top.
pub struct Entry<'a> {
    pub id: &'a str,
    pub article: &'a str,
    pub parent: &'a str,
    pub state: State,
    pub author: Author<'a>,
    pub time: Option<Time>,
    pub html: &'a str,
}

pub struct Stage(Connection);

/// A comment's place in its tree.
struct Node {
    row: i64,
    number: u64,
    parent: Option<u64>,
    state: State,
    time: Time,
    /// Of it and all that is visible below it.
    latest: Time,
    is_listed: bool,
}

/// An export's id as a number. Most are one, and keep their order.
fn number(id: &str) -> u64 {
    id.parse()
        .ok()
        .filter(|it| *it < 1 << 61)
        .unwrap_or_else(|| 1 << 61 | derived_id(&[id.as_bytes()]).as_u64_pair().1 >> 3)
}

/// A second run gives the same, and a discussion's comments lie together in an index. It is stored, so this never changes.
fn comment_id(discussion: Uuid, number: u64) -> Uuid {
    Uuid::from_u64_pair(discussion.as_u64_pair().0, 1 << 63 | number)
}

fn one_line(text: &str, most: usize) -> String {
    text.chars().map(|it| if it.is_control() { ' ' } else { it }).take(most).collect()
}

impl Stage {
    pub fn new() -> Result<Self, Unreadable> {
        // Without a name, SQLite makes a file that goes with the connection.
        let connection = Connection::open("")?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; BEGIN;
             CREATE TABLE articles (id TEXT PRIMARY KEY, key, title, time, locked, hidden) WITHOUT ROWID;
             CREATE TABLE entries (article TEXT, id, parent, state, time);
             CREATE TABLE texts (html, account, email, name)",
        )?;
        Ok(Self(connection))
    }

    pub fn article(&mut self, id: &str, it: Article<'_>) -> Result<(), Unreadable> {
        let key = Some(one_line(&article::clean(it.key), MAX_KEY + 1))
            .filter(|key| (1..=MAX_KEY).contains(&key.chars().count()));
        let values = params![
            id,
            key,
            one_line(&html::unescape(it.title), MAX_TITLE),
            it.time.map(|it| it.0),
            it.is_locked,
            it.is_hidden
        ];
        Ok(self
            .0
            .prepare_cached("INSERT OR IGNORE INTO articles VALUES (?, ?, ?, ?, ?, ?)")?
            .execute(values)
            .map(drop)?)
    }

    pub fn entry(&mut self, it: Entry<'_>, remark: Remark<'_>) -> Result<(), Unreadable> {
        let odd = match it.time {
            _ if it.id.is_empty() => {
                remark(format!("a comment by {} is left out: it has no id", it.author.name));
                return Ok(());
            }
            None => Some("its date can't be read".into()),
            _ if it.html.len() > MAX_HTML => Some(format!("it has over {} KiB", MAX_HTML >> 10)),
            _ => None,
        };
        // It stays as a deleted one, so that its replies keep their place.
        odd.as_ref().inspect(|cause| remark(format!("comment {} is left out: {cause}", it.id)));
        let state = STATES
            .iter()
            .position(|state| *state == if odd.is_some() { State::Deleted } else { it.state })
            .unwrap_or(1) as i64;
        let values = params![it.article, it.id, it.parent, state, it.time.map(|it| it.0)];
        self.0.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?.execute(values)?;
        let values = params![
            if odd.is_some() { "" } else { it.html },
            it.author.account,
            it.author.email,
            it.author.name
        ];
        Ok(self
            .0
            .prepare_cached("INSERT INTO texts VALUES (?, ?, ?, ?)")?
            .execute(values)
            .map(drop)?)
    }

    pub fn send<F>(
        self,
        user: &dyn Fn(Author<'_>) -> User,
        remark: Remark<'_>,
        chunks: &mut Chunks<F>,
    ) -> Result<(), Unreadable>
    where
        F: FnMut(Vec<u8>) -> io::Result<()>,
    {
        self.0.execute_batch(
            "CREATE INDEX by_article ON entries (article); CREATE INDEX by_key ON articles (key)",
        )?;
        let mut lost = self.0.prepare(
            "SELECT e.id, a.id IS NULL, a.key IS NULL FROM entries e LEFT JOIN articles a ON a.id = e.article WHERE a.key IS NULL OR a.hidden",
        )?;
        let mut lost = lost.query([])?;
        while let Some(row) = lost.next()? {
            let cause = if row.get(1)? {
                "is not in the export"
            } else if row.get(2)? {
                "has no usable link"
            } else {
                "was not public"
            };
            remark(format!(
                "comment {} is left out: its article {cause}",
                row.get::<_, String>(0)?
            ));
        }
        // Threads whose links differ only in tracking parameters become one.
        let mut articles = self.0.prepare(
            "SELECT key, MAX(title), MIN(time), MIN(locked) FROM articles WHERE key IS NOT NULL AND NOT hidden GROUP BY key",
        )?;
        let mut articles = articles.query([])?;
        while let Some(row) = articles.next()? {
            let (key, title, time): (String, String, Option<i64>) =
                (row.get(0)?, row.get(1)?, row.get(2)?);
            let (nodes, id) = (self.tree(&key, time.map(Time), remark)?, article::id(&key));
            let Some(first) = nodes.iter().map(|it| it.time).min() else { continue };
            let (creation_date, title) = (
                time.map_or(first, Time),
                if title.is_empty() { one_line(&key, MAX_TITLE) } else { title },
            );
            let dated = Discussion {
                creation_date,
                last_update_date: creation_date,
                changed: creation_date,
                ..Discussion::default()
            };
            chunks.push([Line::Discussion(Discussion {
                id,
                article_key: Some(key),
                title,
                locked: row.get(3)?,
                ..dated
            })])?;
            for node in nodes {
                chunks.push(self.lines(id, node, user)?)?;
            }
        }
        Ok(())
    }

    /// The comments of an article, parents first.
    fn tree(
        &self,
        key: &str,
        opened: Option<Time>,
        remark: Remark<'_>,
    ) -> Result<Vec<Node>, Unreadable> {
        let mut entries = self.0.prepare_cached(
            "SELECT e.rowid, e.id, parent, state, e.time FROM articles a CROSS JOIN entries e ON e.article = a.id WHERE key = ? AND NOT hidden",
        )?;
        let (mut entries, mut nodes, mut places) =
            (entries.query([key])?, Vec::new(), HashMap::new());
        while let Some(row) = entries.next()? {
            let (id, parent): (String, String) = (row.get(1)?, row.get(2)?);
            if *places.entry(number(&id)).or_insert(nodes.len()) != nodes.len() {
                remark(format!("comment {id} is there twice; the second is left out"));
                continue;
            }
            let (state, time) = (
                STATES[row.get::<_, u8>(3)? as usize],
                row.get::<_, Option<i64>>(4)?.map(Time).or(opened).unwrap_or_default(),
            );
            let parent = (!parent.is_empty()).then(|| number(&parent));
            nodes.push(Node {
                row: row.get(0)?,
                number: number(&id),
                parent,
                state,
                time,
                latest: time,
                is_listed: state == State::Visible,
            });
        }
        // 0 for one that has no place yet, and -1 while those above it are looked for.
        let (mut depths, mut order) = (vec![0_i64; nodes.len()], Vec::new());
        for start in 0..nodes.len() {
            let (mut path, mut next) = (Vec::new(), Some(start));
            while let Some(place) = next.filter(|place| depths[*place] == 0) {
                depths[place] = -1;
                path.push(place);
                next = nodes[place].parent.and_then(|parent| places.get(&parent).copied());
            }
            for place in path.into_iter().rev() {
                let above = nodes[place]
                    .parent
                    .and_then(|parent| places.get(&parent))
                    .map_or(0, |above| depths[*above]);
                if nodes[place].parent.take_if(|_| !(1..MAX_DEPTH).contains(&above)).is_some() {
                    let id: String = self.0.query_row(
                        "SELECT id FROM entries WHERE rowid = ?",
                        [nodes[place].row],
                        |row| row.get(0),
                    )?;
                    remark(format!(
                        "comment {id} is put at the top: its parent is missing, below itself, or {MAX_DEPTH} deep"
                    ));
                }
                depths[place] = if nodes[place].parent.is_some() { above + 1 } else { 1 };
                order.push(place);
            }
        }
        for place in order.iter().rev() {
            if let Node { parent: Some(parent), is_listed: true, latest, .. } = nodes[*place] {
                let parent = &mut nodes[places[&parent]];
                (parent.is_listed, parent.latest) = (true, parent.latest.max(latest));
            }
        }
        let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
        Ok(order.into_iter().filter_map(|place| nodes[place].take()).collect())
    }

    fn lines(
        &self,
        discussion_id: Uuid,
        node: Node,
        user: &dyn Fn(Author<'_>) -> User,
    ) -> Result<impl Iterator<Item = Line>, Unreadable> {
        let read = |row: &rusqlite::Row<'_>| {
            let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
            Ok((
                html::markdown(text(0)?),
                user(Author { account: text(1)?, email: text(2)?, name: text(3)? }),
            ))
        };
        let written = match node.state {
            State::Deleted => None,
            _ => Some(
                self.0
                    .prepare_cached("SELECT * FROM texts WHERE rowid = ?")?
                    .query_row([node.row], read)?,
            ),
        };
        let ((content, author), id) = (written.unzip(), comment_id(discussion_id, node.number));
        let parent_id = node.parent.map(|parent| comment_id(discussion_id, parent));
        let comment = Comment {
            id,
            discussion_id,
            parent_id,
            listed_under: parent_id.or(Some(discussion_id)).filter(|_| node.is_listed),
            state: node.state,
            content: content.unwrap_or_default(),
            author_id: author.as_ref().map(|it| it.id.clone()),
            creation_date: node.time,
            last_update_date: node.latest,
            changed: node.time,
            ..Comment::default()
        };
        let review = (node.state == State::Held).then(|| Review {
            id,
            reason: "it was not approved before its import".into(),
            report_count: 0,
            creation_date: node.time,
        });
        Ok([author.map(Line::Guest), Some(Line::Comment(comment)), review.map(Line::Review)]
            .into_iter()
            .flatten())
    }
}
