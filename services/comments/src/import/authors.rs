//! Who the authors of an export become: users of the site, or guests.

use std::cell::Cell;
use std::collections::HashMap;

use super::Unreadable;
use crate::login::{is_user_id, tidy_name};
use crate::store::{User, derived_id};

/// Any of these may be empty.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    /// A Disqus user name, or a WordPress user's number.
    pub account: &'a str,
    pub email: &'a str,
    pub name: &'a str,
}

/// The site's user ids, by account or e-mail address in lower case.
#[derive(Default)]
pub struct Authors {
    /// None without a table.
    users: Option<HashMap<String, String>>,
    has_matched: Cell<bool>,
    /// A guest could type any address, so by default only an account's counts.
    pub trusts_guests: bool,
}

impl Authors {
    /// Two columns: an account or an e-mail address, and the `sub` of that user's tokens. A header does no harm.
    pub fn parse(table: &str) -> Result<Self, Unreadable> {
        let table = table.trim_start_matches('\u{feff}');
        let first = table.lines().find(|line| line.contains([',', ';', '\t'])).unwrap_or(",");
        let delimiter = first.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut all = HashMap::new();
        for row in reader.from_reader(table.as_bytes()).records() {
            let row = row.map_err(std::io::Error::other)?;
            let wrong = |cause: &str| Unreadable::At {
                line: row.position().map_or(0, csv::Position::line),
                cause: cause.into(),
            };
            match row.iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>()[..] {
                [] | ["sep="] => {}
                [theirs, ours] if is_user_id(ours) => {
                    if all
                        .insert(theirs.to_lowercase(), ours.to_owned())
                        .is_some_and(|other| other != ours)
                    {
                        return Err(wrong("an earlier line gives this author another user"));
                    }
                }
                _ => {
                    return Err(wrong(
                        "it needs two columns: an account or e-mail address, and a user's id",
                    ));
                }
            }
        }
        Ok(Self { users: Some(all), ..Self::default() })
    }

    pub(super) fn is_in_vain(&self) -> bool {
        self.users.is_some() && !self.has_matched.get()
    }

    /// A guest's id is public, so it is a salted hash. Addresses are not kept.
    pub fn user(&self, Author { account, email, name }: Author<'_>, salt: &str) -> User {
        let (account, email) = (account.to_lowercase(), email.to_lowercase());
        let guest = || {
            format!(
                "imported:{}",
                derived_id(&[salt, &account, &email, name].map(str::as_bytes)).simple()
            )
        };
        let by_email = |all: &HashMap<_, String>| {
            all.get(&email).filter(|_| self.trusts_guests || !account.is_empty()).cloned()
        };
        let known = self
            .users
            .as_ref()
            .and_then(|all| all.get(&account).cloned().or_else(|| by_email(all)));
        let id = known.inspect(|_| self.has_matched.set(true)).unwrap_or_else(guest);
        User {
            id,
            name: tidy_name(&super::html::unescape(name)).unwrap_or("Anonymous".into()),
            ..User::default()
        }
    }
}
