//! One collection's table, and its documents as rows.

use std::collections::BTreeSet;
use std::hash::Hasher;

use foldhash::{HashMap, HashSet};
use mongodb::bson::raw::{RawBsonRef, RawDocument, RawDocumentBuf};
use serde::{Deserialize, Serialize};

use super::column::{Cell, Column, SqlType, cell};
use super::survey::{Seen, Survey};
use super::{Key, extjson, key};
use crate::config::Collection;

pub const OVERFLOW: &str = "_overflow";
/// The fields that are null, which tells them from those that are absent.
pub const NULLS: &str = "_nulls";
pub const RESERVED: [&str; 7] =
    ["mongoid", "mongoid_type", OVERFLOW, NULLS, "db_row_id", "db_trx_id", "db_roll_ptr"];
/// In `_overflow`, the key of a whole document that has no other form. No field can have this name.
pub const WHOLE: &str = "\0";
/// InnoDB's row has 8,126 bytes. The rest is for the key and the columns that every table has.
const ROW_BYTES: usize = 7400;

/// Whether MySQL takes it for a table or a column.
pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.chars().count())
        && !name.ends_with(char::is_whitespace)
        && name.chars().all(|it| ('\u{1}'..='\u{ffff}').contains(&it))
}

/// As it is stored in the target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Table {
    pub name: String,
    pub collection: String,
    /// The collection's, which changes when it is dropped and made again.
    pub uuid: String,
    pub adopted: bool,
    pub stage: Stage,
    pub columns: Vec<Column>,
    pub excluded: BTreeSet<String>,
    /// Fields whose column MySQL refused.
    pub refused: BTreeSet<String>,
    /// MySQL takes no further column.
    pub full: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It is not followed, or has to be copied.
    #[default]
    Idle,
    Copying,
    Followed,
}

/// A table, ready for many documents.
pub struct Layout {
    pub table: Table,
    pub rules: Collection,
    /// A field's column, or None if it is excluded.
    places: HashMap<String, Option<usize>>,
    /// In lower case.
    names: HashSet<String>,
    row_bytes: usize,
}

/// The forms that a row is tried in, until MySQL takes one.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Columns,
    AllOverflowing,
    /// The smallest.
    Raw,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Columns, Self::AllOverflowing, Self::Raw];
}

pub struct Row<'a> {
    pub key: Key,
    /// The table's columns, then `_overflow` and `_nulls`.
    pub cells: Vec<Cell<'a>>,
    /// It has a field that could get a column.
    pub wants_column: bool,
}

impl Row<'_> {
    pub fn overflow(&self) -> Option<&str> {
        match &self.cells[self.cells.len() - 2] {
            Cell::Text(text) => Some(text),
            _ => None,
        }
    }

    fn bytes(&self) -> impl Iterator<Item = (u8, u64, &[u8])> {
        let cells = self.cells.iter().map(|cell| match cell {
            Cell::Null => (0, 0, &[][..]),
            Cell::Int(number) => (1, *number as u64, &[][..]),
            Cell::Double(number) => (2, number.to_bits(), &[][..]),
            Cell::Text(text) => (3, text.len() as u64, text.as_bytes()),
            Cell::Bytes(bytes) => (3, bytes.len() as u64, *bytes),
        });
        [&*self.key.id, &self.key.kind]
            .into_iter()
            .map(|text| (3, text.len() as u64, text.as_bytes()))
            .chain(cells)
    }

    /// At least what it takes in a packet.
    pub fn size(&self) -> usize {
        self.bytes().map(|(_, _, bytes)| bytes.len() + 12).sum()
    }

    /// A column that is NULL leaves it as it was before that column existed.
    pub fn digest(&self) -> u64 {
        let (mut hasher, own) = (siphasher::sip::SipHasher13::new(), self.cells.len());
        for (place, (kind, number, bytes)) in
            self.bytes().enumerate().filter(|(_, (kind, ..))| *kind != 0)
        {
            hasher.write_u64(
                if place < own { place as u64 } else { (1 << 32) + (place - own) as u64 } << 8
                    | u64::from(kind),
            );
            hasher.write_u64(number);
            hasher.write(bytes);
        }
        hasher.finish()
    }
}

impl Layout {
    pub fn new(table: Table, rules: Collection) -> Self {
        let places = table
            .columns
            .iter()
            .enumerate()
            .map(|(place, column)| (column.field.clone(), Some(place)));
        let names = table.columns.iter().map(|it| it.name.as_str()).chain(RESERVED);
        Self {
            places: places
                .chain(table.excluded.iter().map(|field| (field.clone(), None)))
                .collect(),
            names: names.map(str::to_lowercase).collect(),
            row_bytes: table.columns.iter().map(|column| column.sql.row_bytes()).sum(),
            table,
            rules,
        }
    }

    fn column_name<'a>(&'a self, field: &'a str) -> &'a str {
        self.rules.field(field).and_then(|it| it.column.as_deref()).unwrap_or(field)
    }

    fn has_room_for(&self, field: &str) -> bool {
        let name = self.column_name(field);
        let promised = |it: &crate::config::Field| {
            it.name != field
                && it.column.as_ref().is_some_and(|it| it.to_lowercase() == name.to_lowercase())
        };
        !self.table.full
            && self.row_bytes < ROW_BYTES
            && is_name(name)
            && !self.names.contains(&name.to_lowercase())
            && !self.table.refused.contains(field)
            && !self.rules.fields.iter().any(promised)
    }

    /// The columns that `survey` and the rules add. `longest` bounds the strings of a unique index.
    /// `existing` gives the type of a column that an adopted table has.
    pub fn wanted(
        &self,
        survey: &Survey,
        longest: impl Fn(&str) -> Option<u32>,
        existing: impl Fn(&str) -> Option<SqlType>,
    ) -> Vec<Column> {
        let mut grown = Self::new(self.table.clone(), self.rules.clone());
        for field in self.rules.fields.iter().map(|it| it.name.as_str()).chain(survey.fields()) {
            if grown.places.contains_key(field) || !grown.has_room_for(field) {
                continue;
            }
            let (name, seen) = (self.column_name(field), survey.get(field));
            let asked = self.rules.field(field).and_then(|it| SqlType::parse(it.sql.as_ref()?));
            let (sql, holds) =
                match (existing(name).or(asked), seen.and_then(Seen::usual), longest(field)) {
                    (Some(sql), ..) => (sql, Seen::usual_in(seen, sql)),
                    (_, Some((_, holds @ super::Holds::String)), Some(length)) => {
                        (SqlType::VarChar(length), holds)
                    }
                    (_, Some(usual), _) => usual,
                    (_, None, _) => continue,
                };
            grown.places.insert(field.into(), None);
            grown.names.insert(name.to_lowercase());
            grown.row_bytes += sql.row_bytes();
            grown.table.columns.push(Column {
                field: field.into(),
                name: name.into(),
                sql,
                holds,
                asked,
            });
        }
        grown.table.columns.split_off(self.table.columns.len())
    }

    /// Drops the documents that can have no row, so that the rest and their rows are in step.
    pub fn readable_rows<'a>(
        &self,
        documents: &'a mut Vec<RawDocumentBuf>,
    ) -> (&'a [RawDocumentBuf], Vec<Row<'a>>) {
        documents.retain(|document| document.get("_id").is_ok_and(|id| id.is_some()));
        (documents, self.rows(documents))
    }

    pub fn rows<'a>(&self, documents: &'a [RawDocumentBuf]) -> Vec<Row<'a>> {
        documents.iter().filter_map(|document| self.row(document, Form::Columns)).collect()
    }

    /// None for a document whose `_id` can't be read.
    pub fn row<'a>(&self, document: &'a RawDocument, form: Form) -> Option<Row<'a>> {
        let id = document
            .iter_elements()
            .map_while(Result::ok)
            .find(|it| it.key().as_str() == "_id")?
            .value()
            .ok()?;
        let mut row = Row {
            key: Key::of(id),
            cells: vec![Cell::Null; self.table.columns.len()],
            wants_column: false,
        };
        let (mut overflow, mut nulls, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        let member = |out: &mut Vec<u8>, field: &str| {
            out.push(if out.is_empty() { b'{' } else { b',' });
            extjson::json(out, field);
            out.push(b':');
        };
        if row.key.is_hashed() {
            member(&mut overflow, "_id");
            overflow.extend(key::exact_text(id).bytes());
        }
        let (start, mut whole) = (overflow.len(), form == Form::Raw);
        for element in document.iter_elements() {
            let Ok((field, Ok(value))) = element.map(|it| (it.key().as_str(), it.value())) else {
                whole = true;
                continue;
            };
            seen.push(field);
            match self.places.get(field) {
                Some(None) => {}
                _ if value == RawBsonRef::Null && field != "_id" => nulls.push(field),
                None if field == "_id" => {}
                place => {
                    let place = place.copied().flatten();
                    row.wants_column |= place.is_none() && self.has_room_for(field);
                    let column = place
                        .filter(|_| form == Form::Columns)
                        .map(|place| (place, &self.table.columns[place]));
                    match column.and_then(|(place, column)| {
                        Some((place, cell(column.sql, column.holds, value)?))
                    }) {
                        Some((place, cell)) => row.cells[place] = cell,
                        None if whole => {}
                        None => {
                            member(&mut overflow, field);
                            extjson::exact(&mut overflow, value);
                        }
                    }
                }
            }
        }
        seen.sort_unstable();
        if whole || seen.windows(2).any(|pair| pair[0] == pair[1]) {
            overflow.truncate(start);
            member(&mut overflow, WHOLE);
            extjson::raw(&mut overflow, &self.without_excluded(document));
        }
        overflow.extend((!overflow.is_empty()).then_some(b'}'));
        let mut listed = Vec::new();
        if !nulls.is_empty() {
            extjson::json(&mut listed, &nulls);
        }
        row.cells.extend([overflow, listed].map(|it| {
            if it.is_empty() { Cell::Null } else { Cell::Text(extjson::text(it).into()) }
        }));
        Some(row)
    }

    /// The document's bytes. From a member that can't be read on, all are kept.
    fn without_excluded(&self, document: &RawDocument) -> Vec<u8> {
        let (all, mut kept, mut start) = (document.as_bytes(), vec![0; 4], 4);
        for element in document.iter_elements().map_while(Result::ok) {
            let end = start + 2 + element.key().len() + element.size();
            if !self.table.excluded.contains(element.key().as_str()) {
                kept.extend(&all[start..end]);
            }
            start = end;
        }
        kept.extend(&all[start..]);
        let length = (kept.len() as u32).to_le_bytes();
        kept[..4].copy_from_slice(&length);
        kept
    }
}
