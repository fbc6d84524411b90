//! The folder in which `graff run` keeps its state, and through which commands reach it.
//!
//! `switches/NAMESPACE.NAME.json` is a resource with its status, written by the runner alone. So are the
//! files in `releases`, `servers` and `sites`. `decisions/switches/` and its siblings hold annotations under the
//! same names, written by commands alone. `bundles/NAMESPACE.NAME/` holds a server's database and blobs,
//! and `comments/NAMESPACE.NAME/` a site's database. `admin.json` holds the credentials of the admin ports, for its owner alone.
//! `format.json` numbers this layout; a folder without it has format 1.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use graff_runtime::admin::Credentials;
use graff_runtime::schema::Format;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::kind::{Found, Kind};

/// On a stored resource: the addresses of its ports.
pub const LISTEN_ANNOTATION: &str = "graff.dev/listen";
pub const METRICS_ANNOTATION: &str = "graff.dev/metrics";
pub const HOOKS_ANNOTATION: &str = "graff.dev/hooks";
pub const ADMIN_ANNOTATION: &str = "graff.dev/admin";

const FORMAT: &str = "format.json";
const CREDENTIALS: &str = "admin.json";
const MANIFESTS: &str = "manifests.json";
const DECISIONS: &str = "decisions";

type Layout = Format<1>;

/// Annotations.
pub type Decisions = BTreeMap<String, String>;

#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Comes before anything else is read or written.
    fn check_format(&self) -> anyhow::Result<()> {
        read::<Layout>(&self.0.join(FORMAT)).map(drop)
    }

    /// Makes the folder and keeps other runners out of it for as long as the returned file is open.
    pub fn claim(&self) -> anyhow::Result<File> {
        self.check_format()?;
        let folder = self.0.display();
        for inner in
            Kind::ALL.into_iter().flat_map(|kind| [self.folder(kind), self.decisions_folder(kind)])
        {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(inner);
            made.with_context(|| format!("cannot make {folder}"))?;
        }
        let lock = File::create(self.0.join("lock"))
            .with_context(|| format!("cannot write in {folder}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another `graff run` uses {folder}; give this one its own --state-dir")
            }
            locked => locked?,
        }
        write(&self.0.join(FORMAT), &Layout::default(), true).map(|()| lock)
    }

    fn folder(&self, kind: Kind) -> PathBuf {
        self.0.join(kind.aliases()[0])
    }

    fn decisions_folder(&self, kind: Kind) -> PathBuf {
        self.0.join(DECISIONS).join(kind.aliases()[0])
    }

    fn file<K: Resource<DynamicType = ()>>(&self, resource: &K) -> PathBuf {
        let kind = Kind::ALL.into_iter().find(|kind| kind.resource().kind == K::kind(&()));
        self.folder(kind.expect("only Graff's kinds are stored")).join(file_name(resource))
    }

    pub fn data_folder(&self, service: &str, resource: &impl ResourceExt) -> PathBuf {
        self.0.join(service).join(file_name(resource)).with_extension("")
    }

    /// By `NAMESPACE/NAME`.
    fn files(&self, folder: &Path) -> anyhow::Result<BTreeMap<String, PathBuf>> {
        let entries = fs::read_dir(folder).with_context(|| {
            crate::BadInput(format!("no `graff run` has used {}", self.0.display()))
        })?;
        let named = |path: PathBuf| {
            Some((path.file_name()?.to_str()?.strip_suffix(".json")?.replacen('.', "/", 1), path))
        };
        entries
            .filter_map(|entry| entry.map(|entry| named(entry.path())).transpose())
            .map(|it| Ok(it?))
            .collect()
    }

    /// All of `kind`, or those of one name.
    pub fn all(&self, kind: Kind, name: Option<&str>) -> anyhow::Result<Vec<Found>> {
        self.check_format()?;
        let mut files = self.files(&self.folder(kind))?;
        files.retain(|key, _| name.is_none_or(|name| key.split('/').nth(1) == Some(name)));
        files
            .values()
            .filter_map(|path| read(path).transpose())
            .map(|object| Ok(Found { kind, object: object? }))
            .collect()
    }

    pub fn load<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        like: &K,
    ) -> anyhow::Result<Option<K>> {
        read(&self.file(like))
    }

    pub fn store(
        &self,
        resource: &(impl Resource<DynamicType = ()> + Serialize),
    ) -> anyhow::Result<()> {
        write(&self.file(resource), resource, true)
    }

    /// For a resource whose status can be worked out again, and so need not outlast a power cut.
    pub fn store_derived(
        &self,
        resource: &(impl Resource<DynamicType = ()> + Serialize),
    ) -> anyhow::Result<()> {
        write(&self.file(resource), resource, false)
    }

    /// The files that the runner follows, for a command that needs their Secrets.
    pub fn manifests(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(read(&self.0.join(MANIFESTS))?.unwrap_or_default())
    }

    pub fn note_manifests(&self, paths: &[PathBuf]) -> anyhow::Result<()> {
        write(
            &self.0.join(MANIFESTS),
            &paths.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?,
            false,
        )
    }

    pub fn renew_credentials(&self) -> anyhow::Result<()> {
        write(&self.0.join(CREDENTIALS), &BTreeMap::from(Credentials::generate().entries()), true)
    }

    pub fn credentials(&self) -> anyhow::Result<Credentials> {
        let mut entries: BTreeMap<String, String> =
            read(&self.0.join(CREDENTIALS))?.unwrap_or_default();
        Credentials::from_entries(|key| {
            entries.remove(key).context("the state holds no admin credentials")
        })
    }

    /// Removes the resources of `kind`, and the decisions on them, unless `exists` takes their `NAMESPACE/NAME`.
    pub fn forget_but(&self, kind: Kind, exists: impl Fn(&str) -> bool) -> anyhow::Result<()> {
        for folder in [self.folder(kind), self.decisions_folder(kind)] {
            self.files(&folder)?
                .iter()
                .filter(|(key, _)| !exists(key))
                .try_for_each(|(_, path)| fs::remove_file(path))?;
        }
        Ok(())
    }

    /// By `NAMESPACE/NAME`.
    pub fn decisions(&self, kind: Kind) -> anyhow::Result<HashMap<String, Decisions>> {
        let files = self.files(&self.decisions_folder(kind))?;
        files.into_iter().map(|(key, path)| Ok((key, read(&path)?.unwrap_or_default()))).collect()
    }

    pub fn decide(&self, on: &Found, key: &str, value: &str) -> anyhow::Result<()> {
        let path = self.decisions_folder(on.kind).join(file_name(&on.object));
        let mut decisions: Decisions = read(&path)?.unwrap_or_default();
        decisions.insert(key.to_owned(), value.to_owned());
        write(&path, &decisions, true)
    }
}

/// `NAMESPACE/NAME`.
pub fn key(resource: &impl ResourceExt) -> String {
    format!("{}/{}", resource.namespace().unwrap_or_default(), resource.name_any())
}

fn file_name(resource: &impl ResourceExt) -> String {
    format!("{}.json", key(resource).replace('/', "."))
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let read = || match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A reader, or a restart after a crash, finds the old contents or the new, never a part.
fn write(path: &Path, value: &impl Serialize, durably: bool) -> anyhow::Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        if durably {
            draft.as_file().sync_data()?;
        }
        draft.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
