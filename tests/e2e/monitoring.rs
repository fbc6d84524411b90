//! The chart's monitors, alerts and dashboards.
