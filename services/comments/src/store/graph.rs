//! Records in Neo4j: nodes with their fields as properties, joined by relationships.

use graff_graph::{Row, Value, params};
use uuid::Uuid;

use super::record::{Cell, Cells, Kind, Record, Scan, Table};
use super::{Comment, Error, Named};
use crate::time::Time;

/// For a new node of a label: the label of another, the property with its id, and the relationship from that to it.
/// The first whose property is set applies.
const LINKS: [(&str, &str, &str, &str); 3] = [
    ("Comment", "Comment", "parent_id", "HAS_COMMENT"),
    ("Comment", "Discussion", "discussion_id", "HAS_COMMENT"),
    ("Device", "User", "user_id", "USES_DEVICE"),
];
/// This record is a relationship itself.
const FOLLOW: (&str, &str) = ("Follow", "FOLLOWS_DISCUSSION");

type Params = Vec<(&'static str, Value)>;

pub struct Session(pub graff_graph::Session);

impl From<&Cell<'_>> for Value {
    fn from(cell: &Cell<'_>) -> Self {
        match *cell {
            Cell::Null(_) => Self::Null,
            Cell::Int(it) => it.into(),
            Cell::Text(it) => it.into(),
            Cell::Bytes(it) => it.into(),
            Cell::Id(it) => it.to_string().into(),
        }
    }
}

fn cell(row: &Row, place: usize, kind: Kind) -> Option<Cell<'_>> {
    match row.0.get(place)? {
        Value::Null => Some(Cell::Null(kind)),
        Value::Int(it) => Some(Cell::Int(*it)),
        Value::Text(it) => Some(Cell::Text(it)),
        Value::Bytes(it) => Some(Cell::Bytes(it)),
        _ => None,
    }
}

fn label(table: &Table) -> &str {
    if table.label == FOLLOW.0 { FOLLOW.1 } else { table.label }
}

/// Finds records as `n` through the index on `columns`, and opens the conditions. `SEEK` needs one on the first column.
fn matching(table: &Table, columns: &[&str], seeks: bool) -> String {
    let (label, columns) = (label(table), columns.join(", "));
    let (before, after) = if table.label == FOLLOW.0 { ("()-[", "]->()") } else { ("(", ")") };
    let seek = if seeks { " SEEK" } else { "" };
    format!("MATCH {before}n:{label}{after} USING INDEX{seek} n:{label}({columns}) WHERE")
}

/// Finds two nodes, each by its label and id, as `from` and `to`.
fn ends(from: (&str, &str), to: (&str, &str)) -> String {
    let find = |(name, (label, id))| {
        format!("MATCH ({name}:{label} {{id: {id}}}) USING INDEX SEEK {name}:{label}(id)")
    };
    [("from", from), ("to", to)].map(find).join(" ")
}

fn maps(table: &Table, rows: &[Vec<Cell<'_>>]) -> Params {
    let map = |row: &Vec<_>| {
        table.columns.iter().copied().zip(row.iter().map(Value::from)).collect::<Vec<_>>()
    };
    params!(all: Value::list(rows.iter().map(map)))
}

/// What finds the records of `scan` as `n`, and its values.
fn seek(table: &Table, scan: &Scan<'_>) -> (String, Params) {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let (mut conditions, values) = scan.conditions("n.", |place| format!("${}", NAMES[place]));
    // The planner could seek by each half of a bare OR, and then sort all that it has found.
    if let (Some(either), [_, _]) = (conditions.last_mut(), &scan.after[..]) {
        *either = format!("coalesce({either}, false)");
    }
    // An index is used only if all its properties are asked about.
    let unasked = usize::from(!scan.after.is_empty());
    conditions.extend(scan.order[unasked..].iter().map(|column| format!("n.{column} IS NOT NULL")));
    let found = format!(
        "{} {} WITH n ORDER BY {} SKIP $offset LIMIT $limit",
        matching(table, &scan.columns().collect::<Vec<_>>(), !values.is_empty()),
        conditions.join(" AND "),
        scan.ordering("n.")
    );
    let mut all = params!(offset: scan.offset as i64, limit: scan.limit as i64);
    all.extend(NAMES.into_iter().zip(values.iter().map(Value::from)));
    (found, all)
}

impl Session {
    async fn rows<T>(
        &mut self,
        statement: &str,
        values: Params,
        read: fn(Cells<'_, '_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let rows = self.0.run_pinned(statement, values).await?;
        rows.iter().map(|row| read(&|place, kind| cell(row, place, kind))).collect()
    }

    async fn select<R: Record>(&mut self, found: &str, values: Params) -> Result<Vec<R>, Error> {
        // One projection reads all properties in one pass.
        let columns = R::TABLE.columns.join(", it.");
        self.rows(&format!("{found} WITH properties(n) AS it RETURN it.{columns}"), values, R::read)
            .await
    }

    pub async fn get<R: Record>(
        &mut self,
        index: &[&str],
        ids: &[Cell<'_>],
        lock: bool,
    ) -> Result<Vec<R>, Error> {
        if lock {
            self.0.lock(R::TABLE.label, Value::list(ids)).await?;
        }
        let others: String =
            index[1..].iter().map(|column| format!(" AND n.{column} IS NOT NULL")).collect();
        let found = format!(
            "UNWIND $ids AS id {} n.{} = id{others}",
            matching(&R::TABLE, index, true),
            index[0]
        );
        self.select(&found, params!(ids: Value::list(ids))).await
    }

    pub async fn scan<R: Record>(&mut self, scan: &Scan<'_>) -> Result<Vec<R>, Error> {
        let (found, values) = seek(&R::TABLE, scan);
        self.select(&found, values).await
    }

    pub async fn named(&mut self, discussion: Uuid, scan: &Scan<'_>) -> Result<Vec<Named>, Error> {
        let (found, mut values) = seek(&Comment::TABLE, scan);
        values.extend(params!(discussion: discussion.to_string()));
        let statement = format!(
            "{found} WITH collect(properties(n)) AS page \
             MATCH (d:Discussion {{id: $discussion, deleting: 0}}) USING INDEX SEEK d:Discussion(id) UNWIND page AS it \
             OPTIONAL MATCH (u:User {{id: it.author_id}}) USING INDEX SEEK u:User(id) RETURN it.{}, u.name",
            Comment::TABLE.columns.join(", it.")
        );
        self.rows(&statement, values, Named::read).await
    }

    pub async fn add(&mut self, table: &Table, rows: &[Vec<Cell<'_>>]) -> Result<usize, Error> {
        let merge = match table.label == FOLLOW.0 {
            true => {
                let ends = ends(("User", "it.user_id"), ("Discussion", "it.discussion_id"));
                format!("{ends} MERGE (from)-[n:{} {{id: it.id}}]->(to)", FOLLOW.1)
            }
            false => format!("MERGE (n:{} {{id: it.id}})", table.label),
        };
        let add = format!("UNWIND $all AS it {merge} ON CREATE SET n = it");
        self.0.run_pinned(&add, maps(table, rows)).await?;
        let created = self.0.created();
        self.link(table, rows).await.map(|()| created.nodes + created.relationships)
    }

    async fn link(&mut self, table: &Table, rows: &[Vec<Cell<'_>>]) -> Result<(), Error> {
        let mut unlinked: Vec<_> = rows.iter().collect();
        for (label, other, column, name) in LINKS.into_iter().filter(|it| it.0 == table.label) {
            let place = table.columns.iter().position(|it| *it == column).expect("it is a column");
            let pairs: Vec<_> = unlinked
                .extract_if(.., |row| !matches!(row[place], Cell::Null(_)))
                .map(|row| Value::list([&row[place], &row[0]]))
                .collect();
            if !pairs.is_empty() {
                let link = format!(
                    "UNWIND $all AS it {} WHERE NOT EXISTS {{ ()-[:{name}]->(to) }} CREATE (from)-[:{name}]->(to)",
                    ends((other, "it[0]"), (label, "it[1]"))
                );
                self.0.run_pinned(&link, params!(all: Value::List(pairs))).await?;
            }
        }
        Ok(())
    }

    pub async fn update(&mut self, table: &Table, rows: &[Vec<Cell<'_>>]) -> Result<(), Error> {
        let found = matching(table, &["id"], true);
        let update = format!("UNWIND $all AS it {found} n.id = it.id SET n += it");
        Ok(self.0.run_pinned(&update, maps(table, rows)).await.map(drop)?)
    }

    pub async fn remove(&mut self, table: &Table, ids: &[Cell<'_>]) -> Result<(), Error> {
        let found = matching(table, &["id"], true);
        let delete = format!("UNWIND $ids AS id {found} n.id = id DETACH DELETE n");
        Ok(self.0.run_pinned(&delete, params!(ids: Value::list(ids))).await.map(drop)?)
    }

    pub async fn touch_ancestors(&mut self, id: Uuid, time: Time) -> Result<(), Error> {
        let climb = "MATCH (c:Comment {id: $id}) WITH c LIMIT 1 MATCH (c)<-[:HAS_COMMENT*]-(n) \
            WHERE n.last_update_date < $time SET n.last_update_date = $time";
        Ok(self.0.run(climb, params!(id: id.to_string(), time: time.0)).await.map(drop)?)
    }
}
