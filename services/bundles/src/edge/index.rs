//! The catalogue, laid out for answering.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use nodejs_semver::{Range, Version};
use uuid::Uuid;

use super::expo::ExpoGoods;
use crate::blob::{Blob, Hash};
use crate::catalogue::{Audience, Goods, Head, Listed, Listing, ShelfKey};
use crate::sighting::Salt;

#[derive(Default)]
pub struct Index {
    pub head: Head,
    /// False until the first catalogue is all here.
    pub is_whole: bool,
    /// By `NAMESPACE/APP`, then by channel.
    pub expo: HashMap<String, Vec<(String, Shelf)>>,
    pub code_push: HashMap<String, Shelf>,
    /// By `NAMESPACE/CHANNEL`.
    pub packages: HashMap<String, Packages>,
    /// The `NAMESPACE/APP` of a path, once for each shelf that names it.
    aliases: HashMap<String, Vec<String>>,
    /// By the launch asset that is asked for, and the update that the device runs.
    pub patches: HashMap<(Hash, Uuid), Hash>,
}

pub struct Shelf {
    /// The newest first.
    pub releases: Box<[Release]>,
    aliases: Box<[String]>,
}

#[derive(Default)]
pub struct Packages {
    /// By name.
    pub shelves: HashMap<String, Shelf>,
    /// A hash of each name with its newest version, unless that is withdrawn. A host holds that of most of its packages.
    newest: HashSet<u64>,
    hasher: foldhash::quality::RandomState,
}

impl Packages {
    pub fn is_newest(&self, name: &str, version: u32) -> bool {
        self.newest.contains(&self.hasher.hash_one((name, version)))
    }

    fn put(&mut self, name: String, shelf: Option<Shelf>) {
        let [old, new] = [self.shelves.get(&name), shelf.as_ref()].map(|shelf| {
            let newest = shelf?.releases.first().filter(|it| !it.withdrawn)?;
            Some(self.hasher.hash_one((&*name, newest.serial)))
        });
        if let Some(old) = old {
            self.newest.remove(&old);
        }
        self.newest.extend(new);
        replace(&mut self.shelves, name, shelf);
    }
}

pub struct Release {
    pub serial: u32,
    pub id: Uuid,
    pub salt: Salt,
    pub content: Hash,
    pub audience: Audience,
    /// None for Expo, and where it can't matter.
    pub range: Option<Box<Range>>,
    pub percent: u8,
    pub withdrawn: bool,
    pub mandatory: bool,
    pub expo: Option<Box<ExpoGoods>>,
    pub zip: Option<Box<ZipGoods>>,
}

pub struct ZipGoods {
    pub blob: Blob,
    pub description: String,
    diffs: Vec<(Hash, Blob)>,
}

impl ZipGoods {
    pub fn diff_from(&self, content: Hash) -> Option<Blob> {
        self.diffs.iter().find(|(base, _)| *base == content).map(|(_, diff)| *diff)
    }
}

impl Release {
    fn new(listed: Listed, expo: bool) -> Self {
        let Listed { serial, id, salt, content, audience, percent, withdrawn, mandatory, goods } =
            listed;
        let ranged = !expo && (goods.is_some() || mandatory);
        let range = ranged.then(|| Range::parse(&audience.versions).ok()).flatten().map(Box::new);
        let (expo, zip) = match goods {
            Some(Goods::Expo { parts, patches }) => {
                (Some(ExpoGoods::new(parts, patches).into()), None)
            }
            Some(Goods::Zip { blob, description, diffs }) => {
                (None, Some(ZipGoods { blob, description, diffs }.into()))
            }
            None => (None, None),
        };
        Self {
            serial,
            id,
            salt,
            content,
            audience,
            range,
            percent,
            withdrawn,
            mandatory,
            expo,
            zip,
        }
    }

    /// Whether its step has the device. One without an id is only in the last.
    pub fn covers(&self, device: Option<&str>) -> bool {
        self.percent >= 100 || device.is_some_and(|id| self.salt.device(id).bucket() < self.percent)
    }

    pub fn suits(&self, version: &Version) -> bool {
        self.range.as_ref().is_some_and(|range| range.satisfies(version))
    }
}

impl Shelf {
    pub fn numbered(&self, serial: u32) -> Option<&Release> {
        self.releases.iter().find(|release| release.serial == serial)
    }

    fn patches(&self) -> impl Iterator<Item = ((Hash, Uuid), Hash)> {
        let patches =
            self.releases.iter().filter_map(|it| it.expo.as_ref()).flat_map(|it| &it.patches);
        patches.map(|it| ((it.target, it.base), it.patch))
    }
}

/// A listing that is ready to be put in, which takes no time under the lock.
pub struct Prepared(pub ShelfKey, pub Option<Shelf>);

impl From<Listing> for Prepared {
    fn from(Listing { key, aliases, releases }: Listing) -> Self {
        let expo = matches!(key, ShelfKey::Expo(_));
        let releases: Box<[_]> =
            releases.into_iter().map(|listed| Release::new(listed, expo)).collect();
        Self(key, (!releases.is_empty()).then(|| Shelf { releases, aliases: aliases.into() }))
    }
}

impl Index {
    pub fn alias(&self, path: &str) -> Option<&str> {
        self.aliases.get(path)?.last().map(String::as_str)
    }

    pub fn put(&mut self, Prepared(key, shelf): Prepared) {
        match key {
            ShelfKey::CodePush(key) => replace(&mut self.code_push, key, shelf),
            ShelfKey::Package(app) => {
                let channel = format!("{}/{}", app.namespace, app.channel);
                self.packages.entry(channel).or_default().put(app.name, shelf);
            }
            ShelfKey::Expo(app) => {
                self.put_expo(format!("{}/{}", app.namespace, app.name), app.channel, shelf)
            }
        }
    }

    fn put_expo(&mut self, app: String, channel: String, shelf: Option<Shelf>) {
        let mut channels = self.expo.remove(&app).unwrap_or_default();
        for (_, old) in channels.extract_if(.., |(name, _)| *name == channel) {
            old.patches().for_each(|(key, _)| _ = self.patches.remove(&key));
            for path in &old.aliases {
                let apps = self.aliases.entry(path.clone()).or_default();
                apps.iter().position(|it| *it == app).map(|place| apps.remove(place));
            }
        }
        if let Some(shelf) = shelf {
            self.patches.extend(shelf.patches());
            shelf
                .aliases
                .iter()
                .for_each(|path| self.aliases.entry(path.clone()).or_default().push(app.clone()));
            channels.reserve_exact(1);
            channels.push((channel, shelf));
        }
        if !channels.is_empty() {
            self.expo.insert(app, channels);
        }
    }
}

fn replace(shelves: &mut HashMap<String, Shelf>, name: String, shelf: Option<Shelf>) {
    match shelf {
        Some(shelf) => shelves.insert(name, shelf),
        None => shelves.remove(&name),
    };
}

/// A binary's version. `1.2` is `1.2.0`.
pub fn version(text: &str) -> Option<Version> {
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    if !numbers.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    match numbers.matches('.').count() {
        0 => Version::parse(format!("{numbers}.0.0{rest}")).ok(),
        1 => Version::parse(format!("{numbers}.0{rest}")).ok(),
        2 => Version::parse(text).ok(),
        _ => None,
    }
}
