//! Offline packages for mini-programs. The doc comments of the messages become the OpenAPI document.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use bytes::Bytes;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use nodejs_semver::Version;
use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::answer::{self, Answer, Refusal};
use super::index::{Index, Packages, Release, Shelf, version};
use super::{Edge, Peer, openapi};
use crate::blob::{Blob, Hash};
use crate::sighting::{Network, Stage};

pub const PATH: &str = "/packages/v1/";
pub const MAX_BODY: usize = 512 << 10;
/// In one check or one report. It bounds the answer.
const MAX_PACKAGES: usize = 2000;

fn check_count(count: usize) -> Result<(), Refusal> {
    if count > MAX_PACKAGES {
        Err(Refusal::bad(format!("name at most {MAX_PACKAGES} packages at once")))
    } else {
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Device {
    /// Stable for one installation. It decides which steps have the device.
    id: String,
    /// Such as ios or android.
    #[serde(default)]
    platform: String,
    /// The host app's version, such as 8.9.1. A check needs it.
    #[serde(default)]
    host_version: String,
    /// Default: production.
    channel: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Check<'a> {
    device: Device,
    /// The version that the host holds of each package, or 0 for none.
    #[serde(borrow, default, deserialize_with = "in_order")]
    #[schemars(with = "BTreeMap<String, u32>")]
    packages: Vec<(Name<'a>, u32)>,
    /// Also offer the packages that are not named.
    #[serde(default)]
    discover: bool,
}

#[derive(Deserialize, Serialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

fn in_order<'de: 'a, 'a, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<(Name<'a>, u32)>, D::Error> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(Name<'de>, u32)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object of names and versions")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut entries = Vec::with_capacity(512);
            while let Some(entry) = map.next_entry()? {
                entries.push(entry);
            }
            Ok(entries)
        }
    }
    deserializer.deserialize_map(Entries)
}

/// A package that is in neither list stays as it is.
#[derive(Default, Serialize, JsonSchema)]
pub struct Updates<'a> {
    updates: Vec<Update<'a>>,
    /// Packages whose version was withdrawn, with no other to take its place.
    remove: Vec<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Update<'a> {
    name: &'a str,
    version: u32,
    /// A zip of all files.
    full: Download,
    /// A zip of the files that differ from the version held, and a hotcodepush.json whose
    /// deletedFiles names those to delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Download>,
}

#[derive(Serialize, JsonSchema)]
struct Download {
    url: String,
    /// In hex.
    #[schemars(with = "String")]
    sha256: Hash,
    size: u64,
}

#[derive(Deserialize, JsonSchema)]
pub struct Reports {
    device: Device,
    reports: Vec<Report>,
}

#[derive(Deserialize, JsonSchema)]
struct Report {
    name: String,
    version: u32,
    outcome: Outcome,
}

/// Send Downloaded once a package is stored, and Running or Failed after its first start.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Outcome {
    Downloaded,
    Running,
    Failed,
}

impl Device {
    fn packages<'i>(&self, index: &'i Index, namespace: &str) -> Option<&'i Packages> {
        index
            .packages
            .get(&[namespace, "/", self.channel.as_deref().unwrap_or("production")].concat())
    }

    fn offer<'i>(&self, shelf: &'i Shelf, host: &Version) -> Option<&'i Release> {
        let suits = |it: &Release| it.audience.has_platform(&self.platform) && it.suits(host);
        shelf.releases.iter().find(|it| it.zip.is_some() && suits(it) && it.covers(Some(&self.id)))
    }
}

impl Edge {
    pub(super) async fn packages(
        &self,
        request: Request<Incoming>,
        peer: &Peer,
    ) -> Result<Answer, Refusal> {
        let (request, body) = request.into_parts();
        let rest = &request.uri.path()[PATH.len()..];
        let (namespace, is_check) = match rest.split_once('/') {
            Some((namespace, "check")) => (namespace, true),
            Some((namespace, "report")) => (namespace, false),
            None if rest == "openapi.json" => return Ok(answer::json(&openapi::document())),
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "no such path")),
        };
        let body = answer::posted(&request.method, body, MAX_BODY).await?;
        let body = str::from_utf8(&body).map_err(Refusal::bad)?;
        let index = self.index.read();
        let network = peer.network(&request.headers, &index.head);
        if is_check {
            self.check_packages(
                &index,
                namespace,
                &serde_json::from_str(body).map_err(Refusal::bad)?,
                network,
            )
        } else {
            self.report_packages(
                &index,
                namespace,
                serde_json::from_str(body).map_err(Refusal::bad)?,
                network,
            )
        }
    }

    fn check_packages(
        &self,
        index: &Index,
        namespace: &str,
        check: &Check,
        network: Network,
    ) -> Result<Answer, Refusal> {
        check_count(check.packages.len())?;
        let device = &check.device;
        let host = version(&device.host_version)
            .ok_or_else(|| Refusal::bad("device.hostVersion must be a version such as 8.9.1"))?;
        let mut answer = Updates::default();
        let Some(packages) = device.packages(index, namespace) else {
            return Ok(answer::json(&answer));
        };
        let download = |Blob { hash, size }| Download {
            url: hash.url(&index.head.blob_url, "zip"),
            sha256: hash,
            size,
        };
        let mut look_at = |name, shelf: &Shelf, held: u32| {
            let (held, offer) = (shelf.numbered(held), device.offer(shelf, &host));
            let kept = |offer: &Release| {
                held.is_some_and(|it| {
                    it.content == offer.content || (!it.withdrawn && it.serial > offer.serial)
                })
            };
            match offer.and_then(|offer| Some((offer, offer.zip.as_ref()?))) {
                Some((offer, zip)) if !kept(offer) => {
                    self.sightings.add(offer, Some(&device.id), Stage::Offered, || network);
                    let diff = held.and_then(|held| zip.diff_from(held.content)).map(download);
                    answer.updates.push(Update {
                        name,
                        version: offer.serial,
                        full: download(zip.blob),
                        diff,
                    });
                }
                None if held.is_some_and(|held| held.withdrawn) => answer.remove.push(name),
                _ => {}
            }
        };
        for (Name(name), held) in &check.packages {
            if !packages.is_newest(name, *held)
                && let Some(shelf) = packages.shelves.get(&**name)
            {
                look_at(name, shelf, *held);
            }
        }
        if check.discover {
            let named: HashSet<&str> =
                check.packages.iter().map(|(Name(name), _)| &**name).collect();
            let others = packages.shelves.iter().filter(|(name, _)| !named.contains(name.as_str()));
            others.for_each(|(name, shelf)| look_at(name, shelf, 0));
        }
        self.metrics.packages.count(!answer.updates.is_empty());
        Ok(answer::json(&answer))
    }

    fn report_packages(
        &self,
        index: &Index,
        namespace: &str,
        reports: Reports,
        network: Network,
    ) -> Result<Answer, Refusal> {
        check_count(reports.reports.len())?;
        self.sightings.check_room()?;
        let shelves = reports.device.packages(index, namespace).map(|it| &it.shelves);
        for Report { name, version, outcome } in reports.reports {
            let stage = match outcome {
                Outcome::Downloaded => Stage::Downloaded,
                Outcome::Running => Stage::Running,
                Outcome::Failed => Stage::Failed,
            };
            if let Some(release) = shelves.and_then(|shelves| shelves.get(&name)?.numbered(version))
            {
                self.sightings.add(release, Some(&reports.device.id), stage, || network);
            }
        }
        Ok(answer::with(StatusCode::NO_CONTENT, [], Bytes::new()))
    }
}
