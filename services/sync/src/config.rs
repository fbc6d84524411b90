//! What a worker is told to do. It holds no secret.

use std::time::Duration;

use graff_runtime::config::Format;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    #[serde(default)]
    pub format: Format,
    /// A worker ignores a config whose revision is not above its own.
    pub revision: u64,
    pub scope: Scope,
    /// For the copy and for verification.
    pub documents_per_second: Option<u32>,
    pub parallel: usize,
    pub verify_every: Duration,
    /// Each new value asks for a verification.
    pub verify: String,
    /// So does each new value here but 0: the one before a cut-over.
    pub check: u64,
    /// Each new value accepts the source as it is now, after a drop or a rename.
    pub retry: String,
    pub order: Order,
    /// The latest cut-over that was given up.
    pub abandoned: u64,
}

/// A change here starts the worker anew.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub collections: Vec<Collection>,
    /// Whether collections that are not listed are taken too.
    pub others: bool,
    /// Follow hook messages, and not a change stream.
    pub hooks: bool,
    pub queue: Option<Queue>,
}

/// Where RabbitMQ has hook messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    pub name: String,
    pub ca_bundle: Option<String>,
}

impl Scope {
    /// None for a collection that is left out.
    pub fn rules(&self, name: &str) -> Option<Collection> {
        match self.collections.iter().find(|it| it.name == name) {
            Some(listed) => Some(listed.clone()).filter(|it| !it.exclude),
            None => (self.others && !name.starts_with("system."))
                .then(|| Collection { name: name.into(), ..Collection::default() }),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Collection {
    pub name: String,
    pub exclude: bool,
    pub table: Option<String>,
    pub adopt: bool,
    pub fields: Vec<Field>,
}

impl Collection {
    pub fn table(&self) -> &str {
        self.table.as_deref().unwrap_or(&self.name)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Field {
    pub name: String,
    pub exclude: bool,
    pub column: Option<String>,
    #[serde(rename = "type")]
    pub sql: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Follow,
    /// Writes are held for this cut-over: apply all that came before, and then nothing.
    Drain(u64),
    /// For good.
    Stop,
}
