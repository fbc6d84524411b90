//! Holds the collections against the target's records, and makes the tables.

use std::collections::{BTreeMap, HashSet};

use super::feed::Feed;
use super::session::{Followed, Session};
use crate::config::{Collection, Config, Scope};
use crate::mapping::{Column, Layout, SqlType, Stage, Table, TableNames};
use crate::report::TableReport;
use crate::target::ddl::Existing;
use crate::target::quoted;
use crate::{Fault, Reason, indexes};

/// What the source lacks. MongoDB makes a collection with its first document, so this may be no mistake.
pub fn missing(scope: &Scope, collections: &BTreeMap<String, Option<String>>) -> Option<String> {
    let plain: HashSet<_> =
        collections.iter().filter_map(|(name, uuid)| uuid.as_ref().and(Some(name))).collect();
    match scope.collections.iter().find(|it| !it.exclude && !plain.contains(&it.name)) {
        Some(listed) => Some(format!(
            "spec.sync.collections: the source has no plain collection {}",
            listed.name
        )),
        None => plain
            .iter()
            .all(|name| scope.rules(name).is_none())
            .then(|| "spec.sync.source: the database has no collection to sync".into()),
    }
}

/// The rules and the UUID of each collection to follow.
pub fn followed(
    scope: &Scope,
    collections: &BTreeMap<String, Option<String>>,
) -> Result<Vec<(Collection, String)>, Fault> {
    let all: Vec<_> =
        collections.iter().filter_map(|(name, uuid)| scope.rules(name).zip(uuid.clone())).collect();
    let mut names = TableNames::default();
    for (rules, _) in &all {
        if !names.claim(rules) {
            let message = format!(
                "collection {} can't have a table of its name; give it one in spec.sync.collections, or exclude it",
                rules.name
            );
            return Err(Reason::InvalidMapping.because(message));
        }
    }
    Ok(all)
}

/// `table` under `rules`, without the columns that they now say otherwise of.
pub fn with_rules(mut table: Table, rules: &Collection) -> Table {
    (table.name, table.collection) = (rules.table().into(), rules.name.clone());
    table.excluded =
        rules.fields.iter().filter(|it| it.exclude).map(|it| it.name.clone()).collect();
    table.columns.retain(|column| {
        let field = rules.field(&column.field).cloned().unwrap_or_default();
        !field.exclude
            && field.column.as_ref().unwrap_or(&column.field) == &column.name
            && field.sql.and_then(|it| SqlType::parse(&it)) == column.asked
    });
    table
}

/// Adds `columns`. A field whose column is there already, and can't be NULL or be trusted, gets none.
pub fn extend(table: &mut Table, columns: Vec<Column>, existing: Option<&Existing>) {
    for column in columns {
        match existing.and_then(|it| it.columns.get(&column.name.to_lowercase())) {
            Some(theirs) if theirs.sql.is_none() || !table.adopted => {
                _ = table.refused.insert(column.field)
            }
            _ => table.columns.push(column),
        }
    }
}

impl Session {
    /// Returns what tells of the changes since the copy began.
    pub async fn prepare(
        &mut self,
        config: &Config,
        position: Option<Vec<u8>>,
    ) -> Result<Feed, Fault> {
        let mut feed =
            Feed::new(&self.source, self.leader.get_mut(), config.scope.hooks, position).await?;
        let collections = self.source.collections(None).await?;
        let known = self.leader.get_mut().tables().await?;
        let retried = !config.retry.is_empty()
            && std::mem::replace(&mut self.state.get_mut().retry, config.retry.clone())
                != config.retry;
        let is_there = |table: &Table| {
            collections
                .get(&table.collection)
                .is_some_and(|uuid| uuid.as_ref() == Some(&table.uuid))
        };
        let is_wanted = |table: &Table| {
            self.scope.rules(&table.collection).is_some_and(|rules| rules.table() == table.name)
        };
        if let Some(gone) = known
            .iter()
            .find(|it| !retried && !it.uuid.is_empty() && is_wanted(it) && !is_there(it))
        {
            return Err(Reason::CollectionDropped.because(format!(
                "collection {} was dropped or renamed, or the source is another database. Table {} is left as it is. \
                 Exclude the collection, or run `graff sync retry` to make the target follow the source as it is now",
                gone.collection, gone.name
            )));
        }
        let all = followed(&self.scope, &collections)?;

        // What is not followed now misses changes, and so has to be copied again. All does, without a position.
        let mut tables = BTreeMap::new();
        for mut table in known {
            let before = table.clone();
            if !is_wanted(&table) || !is_there(&table) {
                (table.stage, table.uuid) = (Stage::Idle, String::new());
            } else if feed.is_new() {
                table.stage = Stage::Idle;
            }
            if table != before {
                self.leader.get_mut().save_table(self.epoch, &table, Some(&[])).await?;
            }
            tables.insert(table.name.clone(), table);
        }
        feed.begin(&self.source, self.leader.get_mut(), self.epoch).await?;
        for (rules, uuid) in all {
            let table = self.make_table(tables.remove(rules.table()), &rules, uuid).await?;
            let copied = table.stage != Stage::Idle;
            if table.stage != Stage::Followed {
                self.state.get_mut().verified.remove(&table.name);
            }
            self.tables
                .insert(rules.name.clone(), Followed::new(Layout::new(table, rules), copied));
        }
        self.leader.get_mut().save_state(self.epoch, self.state.get_mut()).await?;
        self.show_tables(&collections);
        Ok(feed)
    }

    async fn make_table(
        &mut self,
        known: Option<Table>,
        rules: &Collection,
        uuid: String,
    ) -> Result<Table, Fault> {
        let leader = self.leader.get_mut();
        let mut existing = leader.existing(rules.table()).await?;
        let adopted = existing.as_ref().is_some_and(|it| !it.is_ours || known.is_none());
        if adopted && !rules.adopt && known.as_ref().is_none_or(|it| !it.adopted) {
            return Err(Reason::TableNotAdopted.because(format!(
                "table {} exists, and this sync did not make it; drop it, give collection {} another table, or set adopt",
                rules.table(),
                rules.name
            )));
        }
        let before = known
            .filter(|it| existing.is_some() && (it.adopted || !adopted))
            .unwrap_or(Table { adopted, ..Table::default() });
        let mut table = Table { uuid, ..with_rules(before.clone(), rules) };
        if let Some(existing) = &mut existing {
            let stale =
                before.columns.iter().filter(|it| !table.adopted && !table.columns.contains(it));
            for column in
                stale.filter(|it| existing.columns.remove(&it.name.to_lowercase()).is_some())
            {
                leader
                    .run(format!(
                        "ALTER TABLE {} DROP {}",
                        quoted(&table.name),
                        quoted(&column.name)
                    ))
                    .await?;
            }
            let lost = table
                .columns
                .iter()
                .any(|it| !existing.columns.contains_key(&it.name.to_lowercase()));
            table.stage = if lost { Stage::Idle } else { table.stage };
        }
        let unplaced = |it: &crate::config::Field| {
            it.column.is_some()
                && !it.exclude
                && !table.refused.contains(&it.name)
                && table.columns.iter().all(|column| column.field != it.name)
        };
        if table != before
            || table.stage == Stage::Idle
            || rules.fields.iter().any(|it| unplaced(it) || it.sql.is_some())
        {
            if table.stage == Stage::Idle || table != before {
                (table.refused, table.full) = Default::default();
            }
            let (survey, indexes) =
                (self.source.sample(&rules.name).await?, self.source.indexes(&rules.name).await?);
            let theirs = |name: &str| existing.as_ref()?.columns.get(&name.to_lowercase())?.sql;
            let columns = Layout::new(table.clone(), rules.clone()).wanted(
                &survey,
                |field| indexes::longest(&indexes, field),
                theirs,
            );
            extend(&mut table, columns, existing.as_ref());
        }
        if table == before && table.stage != Stage::Idle {
            return Ok(table);
        }
        // A changed column needs the values of every document again.
        table.stage = Stage::Idle;
        if let Some(existing) = existing.as_ref().filter(|_| table.adopted) {
            check_adoptable(&table, existing)?;
            leader.adopt(&table, existing).await?;
        }
        leader.save_table(self.epoch, &table, Some(&[])).await?;
        leader.make(&mut table).await?;
        leader.save_table(self.epoch, &table, None).await?;
        Ok(table)
    }

    fn show_tables(&self, collections: &BTreeMap<String, Option<String>>) {
        let mut shown = self.worker.tables.lock();
        shown.retain(|name, _| self.tables.contains_key(name));
        for (name, followed) in &self.tables {
            let entry = shown.entry(name.clone()).or_default();
            *entry = TableReport {
                collection: name.clone(),
                table: followed.layout().table.name.clone(),
                ..std::mem::take(entry)
            };
        }
        let passed_over = collections
            .iter()
            .filter(|(name, uuid)| uuid.is_none() && self.scope.rules(name).is_some())
            .take(10);
        let mut notes: Vec<_> = passed_over
            .map(|(name, _)| format!("{name} is a view or a time series, and is not synced"))
            .collect();
        let recopied = self.state.lock().recopied;
        notes.extend(recopied.map(|at| format!("at {at:.0} MongoDB's oplog no longer had the position of the sync, so all was copied again")));
        let mut report = self.worker.report.lock();
        (report.notes, report.missing) = (notes, missing(&self.scope, collections));
    }
}

/// Any field can be absent or overflow, and other columns are never given a value.
fn check_adoptable(table: &Table, existing: &Existing) -> Result<(), Fault> {
    for (name, column) in existing.columns.iter().filter(|(name, _)| !name.starts_with("mongoid")) {
        let is_mapped = table.columns.iter().any(|it| it.name.to_lowercase() == *name);
        if !column.optional || (is_mapped && !column.nullable) {
            return Err(Reason::InvalidMapping.because(format!(
                "table {} can't be adopted: its column {name} must allow NULL",
                table.name
            )));
        }
    }
    Ok(())
}
