//! Which devices a step covers, and what an edge tells the origin of them. No device id and no
//! address leaves an edge.

use std::net::IpAddr;

use graff_runtime::client::is_private;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

/// A random number that names a release, and shuffles its devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Salt(pub u64);

impl Salt {
    /// Fits a signed SQL integer.
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().as_u64_pair().1 >> 1)
    }

    fn hash(self, bytes: &[u8]) -> u64 {
        SipHasher13::new_with_keys(self.0, 0).hash(bytes)
    }

    /// Stored with every sighting, so this never changes.
    pub fn device(self, id: &str) -> Device {
        // iOS spells a UUID in upper case, and Android in lower.
        let mut lower = [0; 64];
        let Some(lower) = lower.get_mut(..id.len()) else {
            return Device(self.hash(id.as_bytes()) >> 24);
        };
        lower.copy_from_slice(id.as_bytes());
        lower.make_ascii_lowercase();
        Device(self.hash(lower) >> 24)
    }
}

/// Forty bits that stand for one device under one release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device(u64);

impl Device {
    /// From 0 to 99. A step of n% covers those under n.
    pub fn bucket(self) -> u8 {
        (((self.0 & 0xffff) * 100) >> 16) as u8
    }

    /// Whether it is among the one in `2^level` that are counted.
    pub fn is_sampled(self, level: u8) -> bool {
        self.0.leading_zeros() >= 24 + u32::from(level)
    }
}

/// The /24 or /48 that a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    prefix: [u8; 7],
    public: bool,
}

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        let mut prefix = [0; 7];
        match address.to_canonical() {
            IpAddr::V4(v4) => prefix[..3].copy_from_slice(&v4.octets()[..3]),
            IpAddr::V6(v6) => {
                prefix[..6].copy_from_slice(&v6.octets()[..6]);
                prefix[6] = 6;
            }
        }
        Self { prefix, public: !is_private(address) }
    }
}

/// How far a device got with a release. It never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Offered,
    Downloaded,
    Running,
    Failed,
}

/// From the top: 40 bits of device, 21 of network, one that is set for a public network, and two of stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sighting(pub u64);

impl Sighting {
    pub fn new(salt: Salt, device: Device, network: Network, stage: Stage) -> Self {
        let place = (salt.hash(&network.prefix) >> 43) << 1 | u64::from(network.public);
        Self(device.0 << 24 | place << 2 | stage as u64)
    }

    pub fn device(self) -> Device {
        Device(self.0 >> 24)
    }

    pub fn network(self) -> u32 {
        (self.0 >> 2) as u32 & 0x3f_ffff
    }

    pub fn is_public(self) -> bool {
        self.network() & 1 == 1
    }

    pub fn stage(self) -> Stage {
        [Stage::Offered, Stage::Downloaded, Stage::Running, Stage::Failed][(self.0 & 3) as usize]
    }
}

pub const PATH: &str = "/sightings";

/// What an edge sends to [`PATH`]. The answer is the sampling level of each release that has one.
pub type Batch = Vec<(Salt, Vec<Sighting>)>;
pub type Levels = Vec<(Salt, u8)>;

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(salt: u64, percent: u8) -> Vec<u32> {
        (0..10_000)
            .filter(|n| Salt(salt).device(&format!("device-{n}")).bucket() < percent)
            .collect()
    }

    #[test]
    fn a_step_covers_its_share_and_other_devices_than_the_last_releases() {
        for salt in 0..20 {
            let (ours, theirs) = (covered(salt, 10), covered(salt + 1, 10));
            assert!((880..1120).contains(&ours.len()), "{}", ours.len());
            let both = ours.iter().filter(|device| theirs.contains(device)).count();
            assert!((60..140).contains(&both), "{both}");
        }
        assert_eq!(covered(7, 100).len(), 10_000);
    }

    #[test]
    fn stored_sightings_keep_their_meaning() {
        let network = Network::from(IpAddr::from([203, 0, 113, 9]));
        assert_eq!(
            Sighting::new(Salt(1), Salt(1).device("a"), network, Stage::Failed),
            Sighting(5_711_229_086_858_348_847)
        );
    }

    #[test]
    fn letter_case_makes_no_second_device() {
        assert_eq!(Salt(1).device("0A1B-FF"), Salt(1).device("0a1b-ff"));
    }

    #[test]
    fn a_network_is_a_24_or_a_48() {
        let of = |text: &str| Network::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(of("203.0.113.1"), of("::ffff:203.0.113.250"));
        assert_ne!(of("203.0.113.1"), of("203.0.114.1"));
        assert_eq!(of("2001:db8:1:2::1"), of("2001:db8:1:ffff::9"));
        assert_ne!(of("2001:db8:1::1"), of("2001:db8:2::1"));
    }

    #[test]
    fn a_sighting_gives_its_parts_back() {
        let (device, network) = (Salt(9).device("a"), Network::from(IpAddr::from([8, 8, 8, 8])));
        let sighting = Sighting::new(Salt(9), device, network, Stage::Running);
        assert_eq!((sighting.device(), sighting.stage()), (device, Stage::Running));
        assert!(sighting.is_public());
    }
}
