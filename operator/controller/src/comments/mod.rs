//! `CommentCluster`: what its processes are told, what their vitals mean, and its pods.

pub(crate) mod driver;
pub(crate) mod plan;
mod pods;
mod report;
mod routing;
mod wanted;

pub use report::report;
pub use wanted::Wanted;

/// Selects the stable pods of a site's API.
pub fn api_selector(name: &str) -> String {
    format!(
        "{}={name},{}={}",
        pods::OWNER_LABEL,
        crate::children::PART_LABEL,
        pods::API.stable.part
    )
}

/// The name of the Secret that holds a site's admin credentials.
pub fn credentials_name(name: &str) -> String {
    crate::children::child_name(name, pods::CREDENTIALS.part)
}
