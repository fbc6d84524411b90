//! The console on a `graff run`.
