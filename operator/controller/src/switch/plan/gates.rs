//! A spec's `gate`, and the proxy's counts, in the terms of the rollout engine.

use graff_api::gate::Gate;
use graff_rollout::{CanaryRules, Count, MigrationRules, Policy, RateRules, Side};
use graff_switch::tally::{Draws, Ratio};
use jiff::SignedDuration;

pub fn count(ratio: Ratio) -> Count {
    Count::new(ratio.bad, ratio.total)
}

pub fn side(draws: &Draws) -> Side {
    Side { errors: count(draws.errors), latency: draws.latency.clone() }
}

pub fn parity(gate: &Gate) -> RateRules {
    RateRules {
        limit: gate.max_mismatch_rate,
        confidence: gate.confidence,
        min_duration: gate.min_duration(),
        failing_tests: 1,
    }
}

/// Without a test of parity.
pub fn canary(gate: &Gate) -> CanaryRules {
    CanaryRules {
        confidence: gate.confidence,
        min_duration: gate.min_duration(),
        max_mismatch_rate: None,
        max_error_rate: gate.max_error_rate,
        error_margin: gate.error_margin,
        slack: SignedDuration::from_millis(5),
        names: ["the canary", "stable"],
    }
}

/// Compare hides every error from clients, and parity counts them, so getting there needs less proof
/// than a canary gives. Two programs also differ more in speed than two builds of one.
pub fn migration(gate: &Gate) -> MigrationRules {
    let limit = gate.max_mismatch_rate.max(gate.error_margin);
    MigrationRules {
        health: CanaryRules {
            error_margin: limit.max(0.02),
            slack: SignedDuration::from_millis(25),
            names: ["the candidate", "legacy"],
            ..canary(gate)
        },
        errors: RateRules { limit, ..parity(gate) },
        approval: policy(gate).approval,
    }
}

pub fn policy(gate: &Gate) -> Policy {
    crate::policy::of(&gate.durations, gate.on_inconclusive, gate.approval)
}

/// The equal answers that a route without evidence needs.
pub fn samples_for_a_pass(gate: &Gate) -> u64 {
    graff_rollout::RateGate::default().samples_needed(&parity(gate))
}
