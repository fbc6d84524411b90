//! `GraffSwitch`: the pure planner, and its two drivers.

pub(crate) mod driver;
pub mod local;
mod plan;
mod slots;

pub use plan::gates::samples_for_a_pass;
pub use plan::sync::{scope as sync_scope, secrets as sync_secrets};
pub use plan::traffic::{first_config, probe_request, validate};

/// The label selector of a switch's proxy pods.
pub fn proxy_selector(name: &str) -> String {
    format!("{}={name},{}=proxy", slots::OWNER_LABEL, slots::ROLE_LABEL)
}

/// The name of the Secret that holds a switch's admin credentials.
pub fn credentials_name(name: &str) -> String {
    crate::children::child_name(name, slots::CREDENTIALS.part)
}
