//! What a site's services tell each other. Messages hold ids and never text.

use graff_messaging::{Command, Event, Message};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::time::Time;

pub const API: &str = "comments";
pub const ACTIVITY: &str = "activity";
pub const NOTIFIER: &str = "notifier";
pub const PUSH: &str = "push";
pub const CHORES: &str = "chores";

macro_rules! message {
    ($(#[$doc:meta])* $name:ident = $type:literal, $service:ident, $entity:literal $(-> $reply:ty)? { id: $id:ty $(, $field:ident: $kind:ty)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct $name {
            pub id: $id,
            $(pub $field: $kind,)*
        }

        impl Message for $name {
            const TYPE: &str = concat!("dev.graff.", $entity, ".", $type);
            const SERVICE: &str = $service;
            const ENTITY: Option<&str> = Some($entity);

            fn subject(&self) -> Option<String> {
                Some(self.id.to_string())
            }
        }

        $(impl Command for $name {
            type Reply = $reply;
        })?
    };
}

message! {
    /// Readers can see it, for the first time.
    Published = "published", API, "comment" { id: Uuid, discussion: Uuid, parent: Option<Uuid>, depth: i64, time: Time }
}
impl Event for Published {}

message! {
    /// Goes on with the followers past `after`.
    NotifyMore = "notify-more", NOTIFIER, "comment" -> () { id: Uuid, after: String }
}
message! { Deliver = "deliver", PUSH, "notification" -> () { id: Uuid, device: Uuid } }

message! {
    /// A saga. `version` is the comment's `changed`, so that a verdict on an earlier text is void.
    Check = "check", CHORES, "comment" -> () { id: Uuid, version: Time }
}
message! { Ask = "ask", CHORES, "comment" -> Verdict { id: Uuid, version: Time } }
message! { Settle = "settle", CHORES, "comment" -> () { id: Uuid, version: Time, verdict: Verdict } }

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Hold,
    Reject,
    #[default]
    Unanswered,
}

message! {
    /// A saga.
    DeleteDiscussion = "delete", CHORES, "discussion" -> () { id: Uuid }
}
message! { Empty = "empty", CHORES, "discussion" -> () { id: Uuid } }
message! { DropDiscussion = "drop", CHORES, "discussion" -> () { id: Uuid } }

message! {
    /// A saga.
    Erase = "erase", CHORES, "user" -> () { id: String }
}
message! { Disconnect = "disconnect", CHORES, "user" -> () { id: String } }
message! { Unwrite = "unwrite", CHORES, "user" -> () { id: String } }
message! { Forget = "forget", CHORES, "user" -> () { id: String } }

message! {
    /// A saga.
    RunImport = "run", CHORES, "import" -> () { id: Uuid }
}
message! { Receive = "receive", CHORES, "import" -> () { id: Uuid } }
message! { Apply = "apply", CHORES, "import" -> () { id: Uuid } }
message! { Finish = "finish", CHORES, "import" -> () { id: Uuid } }
message! { Undo = "undo", CHORES, "import" -> () { id: Uuid } }
