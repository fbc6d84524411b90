//! Graff's resource types, with their defaults and validation. Nothing here talks to a cluster.

pub mod bundles;
pub mod claim;
pub mod comments;
pub mod crds;
pub mod decision;
pub mod expose;
pub mod gate;
pub mod manifest;
pub mod secret;
pub mod status;
mod structural;
pub mod switch;
pub mod units;
pub mod yaml;
