//! What an earlier version has stored opens whole, and what only a later one can read is refused and left alone.
//!
//! The fixtures of a sync, of Redis, of Neo4j and of the SQL schemas are beside the tests of those.

mod configs;
mod state;

use std::path::Path;

use graff_tests::wait::until;
use graff_tests::{binary, merged, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

const NEWER: &str = "a later Graff wrote it in format 2, and this one reads up to 1; upgrade Graff";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/e2e/stored").join(name)).unwrap()
}
