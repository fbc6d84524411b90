//! Commands, events and sagas between services, as CloudEvents.
//!
//! A [`Service`] says what its domain handles. A [`Backbone`] runs services, in one process or over RabbitMQ.
//! All that a service does happens in a [`Work`]: one transaction of its own [`Store`], which also holds
//! its outbox and its inbox. `docs/messaging.md` is the manual.

mod backbone;
mod delivery;
mod envelope;
mod error;
pub mod flow_log;
mod gateway;
mod in_process;
mod lanes;
mod message;
mod outage;
pub mod rabbit;
pub mod saga;
mod service;
pub mod sink;
mod spans;
pub mod store;
mod work;
mod workers;

pub use backbone::{Backbone, Running};
pub use envelope::{CONTENT_TYPE, Context, Envelope, Kind, MAX_SIZE, Notice};
pub use error::{Error, Failure};
pub use gateway::{Backlog, DeadLetter, Gateway};
pub use message::{Command, Event, Message};
pub use service::{Handle, Hear, Observe, ObserveAll, Options, Service};
pub use store::{Sql, Store};
pub use work::Work;
