//! Monotonic time as a number, so that it fits in an atomic.

use std::sync::LazyLock;
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Microseconds from the first use of this clock to `at`.
pub fn micros(at: Instant) -> u64 {
    u64::try_from(at.saturating_duration_since(*START).as_micros()).unwrap_or(u64::MAX)
}

pub fn now() -> u64 {
    micros(Instant::now())
}
