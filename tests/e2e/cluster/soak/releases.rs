//! The releases that go on during the faults, and what devices may be offered meanwhile.

use graff_tests::bundles::artifacts::zip;
use graff_tests::bundles::crowd::Crowd;
use graff_tests::bundles::shop::Shop;
use graff_tests::bundles::standing;

use super::*;

pub const DEVICES: u32 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    Good,
    /// It fails on every second device.
    Crashing,
    /// Its bytes are not those of its digest.
    Unfit,
}

pub struct Releases {
    pub shop: Shop,
    pub crowd: Crowd,
    /// The code that all devices ran before the release under way.
    stable: String,
    /// That release, with its code.
    latest: (Release, String),
}

impl Releases {
    /// Publishes the first release, and brings all devices to it.
    pub async fn start(mut shop: Shop) -> Self {
        let stable = "first".to_owned();
        shop.site.spec["rollout"]["gate"]["maxFailureRate"] = json!(0.15);
        shop.release(&stable).await;
        shop.until_server("Ready", "").await;
        shop.site.until_health("Ready", "Serving").await;
        let crowd = Crowd::start(&shop.app, shop.site.address_of("bundles").await, DEVICES, 100);
        crowd.until_running(&stable, DEVICES as usize).await;
        Self { shop, crowd, latest: (Release::Good, stable.clone()), stable }
    }

    pub async fn begin(&mut self, release: Release, round: usize) {
        let code = format!("{release:?} {round}").to_lowercase();
        let mut artifact = self.shop.artifacts.put(zip(&self.shop.app.files(&code)));
        if release == Release::Unfit {
            artifact["digest"] = format!("sha256:{round:064}").into();
        }
        self.shop.site.apply(json!({"artifact": artifact})).await;
        self.latest = (release, code);
    }

    /// Waits until the release has met its fate, and every device runs what it should.
    pub async fn until_decided(&self) {
        let (site, (release, code)) = (&self.shop.site, &self.latest);
        let is_at = |it: &Value, wanted| {
            rollout(it)["digest"] == site.spec["artifact"]["digest"] && standing(it) == wanted
        };
        let is_decided = |it: &Value| match release {
            Release::Good => is_at(it, ("Stable", 100)),
            Release::Crashing => is_at(it, ("RolledBack", 0)) && health(it).1 == "DevicesFailed",
            Release::Unfit => health(it).1 == "DigestMismatch",
        };
        site.until(&format!("the fate of {code}"), is_decided).await;
        let running = if *release == Release::Good { code } else { &self.stable };
        self.crowd.until_running(running, DEVICES as usize).await;
    }

    /// Since the last call, devices were offered only the stable release and the one under way. So none that was rolled
    /// back or replaced before, and none that was never published. One that crashes stayed within its first step.
    pub fn check_offers(&mut self) {
        let (mut offers, (release, code)) = (self.crowd.take_offers(), &self.latest);
        let reached = offers.remove(code).map_or(0, |devices| devices.len() as u32);
        offers.remove(&self.stable);
        assert!(offers.is_empty(), "{:?} were offered beside {code}", offers.keys());
        match release {
            Release::Good => self.stable = code.clone(),
            // A quarter of the devices, give or take six standard deviations.
            Release::Crashing => {
                assert!((1..DEVICES * 40 / 100).contains(&reached), "{reached} were offered {code}")
            }
            Release::Unfit => assert_eq!(reached, 0, "{code} was offered"),
        }
    }
}
