//! Traces over OTLP, and the logs that name them.
