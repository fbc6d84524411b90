//! All three resources under load, while one fault follows another. `GRAFF_SOAK_SEED` repeats a run's choices.

mod faults;
mod releases;
mod world;

use std::collections::BTreeMap;
use std::time::Instant;

use graff_tests::attempts::Harm;

use self::faults::{Clients, Fault};
use self::releases::Release;
use self::world::World;
use super::*;

/// The failures since the last call that `fault` does not excuse, up to five of each kind of client.
async fn unexcused(world: &World, fault: Option<Fault>) -> Vec<String> {
    let mut all = Vec::new();
    for (clients, attempts) in world.clients() {
        let (failures, mut seen) = (attempts.take_failures().await, BTreeMap::<Harm, usize>::new());
        failures.iter().for_each(|(harm, _)| *seen.entry(*harm).or_default() += 1);
        if !seen.is_empty() {
            eprintln!("  {clients:?} saw {seen:?}");
        }
        // Or the faults miss the services, or the clients overlook failures.
        if let (Some(Fault::Cut("postgres") | Fault::Stall("postgres")), Clients::Posters) =
            (fault, clients)
        {
            assert!(!seen.is_empty(), "no post was refused under {fault:?}");
        }
        let unexcused =
            failures.iter().filter(|(harm, _)| !fault.is_some_and(|it| it.excuses(clients, *harm)));
        let told =
            unexcused.take(5).map(|(_, told)| format!("{clients:?} under {fault:?}, {told}"));
        all.extend(told.inspect(|told| eprintln!("  not excused: {told}")));
    }
    all
}

// The relays carry all traffic to the stores, and must not wait for the clients.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
#[ignore = "needs the lab cluster: make test"]
async fn under_every_fault_nothing_acknowledged_is_lost_and_nothing_wrong_is_served() {
    let seed = std::env::var("GRAFF_SOAK_SEED").map_or(count(7, fastrand::u32(..).into()), |it| {
        it.parse().expect("GRAFF_SOAK_SEED is a number")
    });
    let mut random = fastrand::Rng::with_seed(seed);
    let faults = Fault::all(&mut random);
    eprintln!("GRAFF_SOAK_SEED={seed} gives {faults:?}");
    let mut world = World::start().await;
    world.until_recovered().await;
    let mut failures = unexcused(&world, None).await;
    world.releases.check_offers();

    let mut releases =
        [Release::Good, Release::Crashing, Release::Good, Release::Crashing, Release::Unfit];
    random.shuffle(&mut releases);
    for (round, (fault, release)) in
        faults.into_iter().zip(releases.into_iter().cycle()).enumerate()
    {
        let started = Instant::now();
        world.releases.begin(release, round).await;
        // The fault finds the release being published, or in a step. Only publishing and downloads need S3.
        let delay = random.f64()
            * if matches!(fault, Fault::Cut("s3") | Fault::Stall("s3")) { 0.3 } else { 3.0 };
        eprintln!("{fault:?}, {delay:.1} s into a {release:?} release");
        seconds(delay).await;
        world.suffer(fault, random.usize(..)).await;
        world.until_recovered().await;
        failures.extend(unexcused(&world, Some(fault)).await);
        world.releases.check_offers();
        eprintln!("  all was well after {:.0?}", started.elapsed());
    }
    for (clients, attempts) in world.clients() {
        eprintln!("{clients:?} succeeded {} times", attempts.successes());
    }
    world.stop_without_loss().await;
    assert!(failures.is_empty(), "{failures:#?}");
}
