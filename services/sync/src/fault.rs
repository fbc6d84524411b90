//! Why a worker can't go on.

use std::time::Duration;

use mongodb::error::ErrorKind;
use serde::{Deserialize, Serialize};
use sqlx::mysql::MySqlDatabaseError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub reason: Reason,
    pub message: String,
}

/// The names are the reasons of conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    InvalidUrl,
    InvalidMapping,
    SourceUnreachable,
    SourceDenied,
    SourceTooOld,
    NotAReplicaSet,
    CollectionMissing,
    CollectionDropped,
    HistoryLost,
    TargetUnreachable,
    TargetDenied,
    TargetTooOld,
    TargetTaken,
    BrokerUnreachable,
    TableNotAdopted,
    CutOverInterrupted,
    /// The collections have changed. Nothing is wrong, and the worker starts anew at once.
    Outdated,
}

impl Reason {
    pub(crate) fn because(self, message: impl ToString) -> Fault {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(600));
        Fault { reason: self, message }
    }

    /// Whether it usually ends by itself.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Self::SourceUnreachable
                | Self::TargetUnreachable
                | Self::TargetTaken
                | Self::BrokerUnreachable
        )
    }
}

impl From<mongodb::error::Error> for Fault {
    fn from(error: mongodb::error::Error) -> Self {
        let (reason, cause) = match &*error.kind {
            ErrorKind::Command(error) => match error.code {
                13 | 18 | 8000 => (Reason::SourceDenied, format!("the user needs the role read: {}", error.message.split(" to execute command").next().unwrap_or_default())),
                40573 => (Reason::NotAReplicaSet, "it is no replica set, so it has no change streams; make it one, or set spec.sync.hooks".into()),
                280 | 286 | 260 => (Reason::HistoryLost, "its oplog no longer has the position of the sync".into()),
                code => (Reason::SourceUnreachable, format!("error {code}: {}", error.message)),
            },
            ErrorKind::Authentication { .. } => (Reason::SourceDenied, "the login failed; check the user, the password and authSource".into()),
            ErrorKind::InvalidArgument { message, .. } => (Reason::InvalidUrl, message.clone()),
            other if other.to_string().contains("wire version") => (Reason::SourceTooOld, "it must be version 4.4 or later".into()),
            other => (Reason::SourceUnreachable, other.to_string()),
        };
        reason.because(format!("spec.sync.source: MongoDB: {cause}"))
    }
}

/// MySQL's own number for an error.
pub fn number(error: &sqlx::Error) -> Option<u16> {
    Some(error.as_database_error()?.try_downcast_ref::<MySqlDatabaseError>()?.number())
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let reason = match (number(&error), &error) {
            (Some(1044 | 1045 | 1142 | 1143 | 1227 | 1290), _) => Reason::TargetDenied,
            (Some(1049), _) | (_, sqlx::Error::Configuration(_)) => Reason::InvalidUrl,
            _ => Reason::TargetUnreachable,
        };
        let cause = error
            .as_database_error()
            .map_or_else(|| error.to_string(), |it| it.message().to_owned());
        reason.because(format!("spec.sync.target: MySQL: {cause}"))
    }
}

/// Ends a wait for a server that has gone without closing its connections.
pub async fn in_time<T>(
    side: Reason,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let late = || {
        side.because(format!(
            "{} gave no answer in two minutes",
            if side == Reason::SourceUnreachable { "MongoDB" } else { "MySQL" }
        ))
    };
    tokio::time::timeout(Duration::from_secs(120), work).await.unwrap_or_else(|_| Err(late()))
}

impl Fault {
    /// A driver may quote a URL, or the part of a password that it took for a host.
    pub(crate) fn without_passwords(mut self, urls: [&str; 2]) -> Self {
        const SEPARATORS: [char; 5] = ['/', '@', ':', '?', '#'];
        let passwords = urls.into_iter().filter_map(|url| {
            Some(url.rsplit_once('@')?.0.trim_start_matches(|it| it != '/').split_once(':')?.1)
        });
        for password in passwords {
            self.message = self.message.replace(&format!(":{password}@"), ":***@");
            // A short one turns up by chance, and hiding it there would spell it out.
            if password.len() < 12 && !password.contains(SEPARATORS) {
                continue;
            }
            let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
            let parts = password.split(SEPARATORS).filter(|part| part.len() > 3);
            for secret in [password, &decoded].into_iter().chain(parts) {
                self.message = self.message.replace(secret, "***");
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_where_it_is_quoted_and_not_where_it_is_a_word() {
        for (password, said, shown) in [
            ("on", "no connection on mysql://ann:on@db", "no connection on mysql://ann:***@db"),
            ("root", "denied for user 'root'", "denied for user 'root'"),
            ("hush/psst", "invalid port: hush", "invalid port: ***"),
            ("quite%20a%20long%20one", "bad: quite a long one", "bad: ***"),
        ] {
            let url = format!("mysql://ann:{password}@db/shop");
            let fault = Reason::InvalidUrl.because(said).without_passwords([&url, ""]);
            assert_eq!(fault.message, shown);
        }
    }
}
