//! From documents to rows. Pure.

mod column;
mod extjson;
mod key;
mod survey;
mod table;

use std::collections::HashSet;

pub use column::{Cell, Column, Holds, SqlType};
pub use extjson::kind_name;
pub use key::Key;
pub use survey::Survey;
pub use table::{Form, Layout, NULLS, OVERFLOW, Row, Stage, Table, WHOLE};

use self::table::is_name;
use crate::config::{Collection, Scope};

/// The tables that collections have so far, in lower case.
#[derive(Default)]
pub(crate) struct TableNames(HashSet<String>);

impl TableNames {
    /// Returns whether MySQL takes the name, and it is neither the worker's own nor another collection's.
    pub fn claim(&mut self, rules: &Collection) -> bool {
        let table = rules.table().to_lowercase();
        is_name(&table) && !table.starts_with("graff_sync") && self.0.insert(table)
    }
}

/// What a schema can't check. The error is the field under `spec.sync`, and the cause.
pub fn validate(scope: &Scope) -> Result<(), (String, &'static str)> {
    let mut tables = TableNames::default();
    for (i, rules) in scope.collections.iter().enumerate().filter(|(_, it)| !it.exclude) {
        if !tables.claim(rules) {
            return Err((
                format!("collections[{i}].table"),
                "needs a name of its own, of up to 64 characters",
            ));
        }
        let mut columns: HashSet<_> = table::RESERVED.map(String::from).into();
        for (j, field) in rules.fields.iter().enumerate() {
            let wrong = |name, cause| Err((format!("collections[{i}].fields[{j}].{name}"), cause));
            if field.name == "_id" {
                return wrong("name", "_id is always the columns mongoid and mongoid_type");
            } else if field
                .column
                .as_ref()
                .is_some_and(|name| !is_name(name) || !columns.insert(name.to_lowercase()))
            {
                return wrong("column", "needs a name of its own, of up to 64 characters");
            } else if field.sql.as_ref().is_some_and(|sql| SqlType::parse(sql).is_none()) {
                return wrong(
                    "type",
                    "must be an integer, BOOLEAN, DOUBLE, DECIMAL(p,s), DATETIME(n), CHAR(n), VARCHAR(n), text or blob type",
                );
            }
        }
    }
    Ok(())
}
