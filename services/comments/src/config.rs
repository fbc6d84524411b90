//! What a site is told: settings that change while it runs, and the wiring and secrets that a process starts with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use graff_runtime::config::Format;
use ipnet::IpNet;
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};

use crate::messages::{NOTIFIER, PUSH};

/// Two versions run side by side in an upgrade, so this only gains fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub format: Format,
    /// Above 0.
    pub revision: u64,
    pub allowed_origins: Vec<String>,
    pub trusted_proxies: Vec<IpNet>,
    pub writes_per_minute: u32,
    pub hot: Hot,
    pub read_only: bool,
    pub pre_moderation: bool,
    pub blocked_words: Vec<String>,
    pub held_words: Vec<String>,
    pub hold_after_reports: Option<u32>,
    pub backup: Option<Schedule>,
    /// The site has held data, so a store that never has is the wrong one.
    pub expects_data: bool,
    /// The id of the stable pods' store.
    pub store: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hot {
    pub threshold: u32,
    pub window: Duration,
    pub ttl: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub cron: String,
    pub keep: u32,
}

impl Settings {
    pub fn allows(&self, origin: &str) -> bool {
        self.allowed_origins.iter().any(|allowed| allowed == origin || allowed == "*")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Wiring {
    /// `NAMESPACE.NAME`, which sets it apart in a shared broker, Redis or bucket.
    pub name: String,
    pub oidc: Option<Oidc>,
    /// In PEM, trusted beside the public roots.
    pub ca_bundle: Option<String>,
    pub push_contact: Option<String>,
    pub push_hosts: Vec<String>,
    pub relay_url: Option<String>,
    pub check: Option<Check>,
    /// Within the storage to restore from.
    pub restore_path: Option<String>,
}

impl Wiring {
    /// Of its exchanges and queues.
    pub fn prefix(&self) -> String {
        format!("graff.{}", self.name)
    }

    pub fn notifier_queues(&self) -> [String; 2] {
        [NOTIFIER, PUSH]
            .map(|service| graff_messaging::rabbit::name(&self.prefix(), service, "queue"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    pub issuer: String,
    pub audience: String,
    pub client_id: Option<String>,
    pub roles_claim: String,
    pub moderator_role: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub url: String,
    pub timeout: Duration,
}

/// By the name of a pod's variable.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(pub BTreeMap<String, String>);

impl Secrets {
    pub const TOKEN: &str = "GRAFF_TOKEN_SECRET";
    pub const CLIENT_ID: &str = "GRAFF_CLIENT_ID";
    pub const CLIENT_SECRET: &str = "GRAFF_CLIENT_SECRET";
    pub const DATABASE: &str = "GRAFF_DATABASE";
    pub const BUS: &str = "GRAFF_BUS";
    pub const REDIS: &str = "GRAFF_REDIS";
    pub const RELAY: &str = "GRAFF_RELAY_SECRET";
    pub const CHECK: &str = "GRAFF_CHECK_SECRET";
    pub const BACKUP: &str = "GRAFF_BACKUP";
    pub const RESTORE: &str = "GRAFF_RESTORE";

    /// Those of a pod.
    pub fn of_process() -> Self {
        Self(
            std::env::vars_os()
                .filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                })
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }
}

/// A bucket, and a folder in it.
pub type Bucket = (Arc<dyn ObjectStore>, object_store::path::Path);

/// What one process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    All,
    Api,
    /// With the sagas and the backups.
    Activity,
    Notifier,
    FlowLog,
}

impl Role {
    pub const ALL: [Self; 5] =
        [Self::All, Self::Api, Self::Activity, Self::Notifier, Self::FlowLog];

    pub const fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Api => "api",
            Self::Activity => "activity",
            Self::Notifier => "notifier",
            Self::FlowLog => "flow-log",
        }
    }

    pub fn has(self, part: Self) -> bool {
        self == part || self == Self::All
    }
}
