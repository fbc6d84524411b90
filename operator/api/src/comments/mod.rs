//! `CommentCluster`.

mod parts;
mod spec;
mod status;

pub use parts::*;
pub use spec::*;
pub use status::*;
