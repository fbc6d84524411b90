//! RabbitMQ. Each loop has a connection of its own, and makes a new one for as long as it takes.

mod bus;
mod link;
mod publisher;
mod queue;
mod topology;

pub(crate) use bus::{Bus, Subscription};
pub use link::Broker;
pub(crate) use publisher::Publisher;
pub use queue::{Letter, Queue};
pub use topology::name;
