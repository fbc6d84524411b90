//! libFuzzer on the target that `GRAFF_FUZZ` names.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| graff_fuzz::target(&std::env::var("GRAFF_FUZZ").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
