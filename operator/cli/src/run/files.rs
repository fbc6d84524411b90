//! The files of a `graff run`, and their edits.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use graff_api::bundles::{BundleRelease, BundleServer};
use graff_api::manifest::Content;
use graff_api::switch::GraffSwitch;
use graff_controller::bundles::server_of;
use graff_controller::comments::Wanted;
use graff_controller::health::Health;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::comments::Comments;
use crate::{BadInput, validate};

/// Each file's text, or why it can't be read.
type Texts = Vec<Result<String, String>>;

pub struct Files {
    paths: Vec<PathBuf>,
    loaded: Texts,
    last_seen: Texts,
}

/// What listens on a port of its own.
pub enum Service {
    Switch(Box<GraffSwitch>, Arc<Surroundings>),
    Bundles(Box<Bundles>),
    Comments(Box<Comments>),
}

#[derive(Clone)]
pub struct Bundles {
    pub server: BundleServer,
    pub releases: Vec<BundleRelease>,
    pub surroundings: Arc<Surroundings>,
}

#[derive(Default)]
pub struct Surroundings {
    /// By namespace and name.
    secrets: BTreeMap<(String, String), BTreeMap<String, String>>,
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
}

impl Surroundings {
    /// The Secrets in these files.
    pub fn read(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let mut all = Self::default();
        for path in paths {
            for (_, content) in validate::parse(path, &validate::read(path)?, |_| Ok(()))? {
                if let Content::Foreign(object) = content {
                    all.add(object).map_err(BadInput)?;
                }
            }
        }
        Ok(all)
    }

    pub fn secret(&self, namespace: &str, name: &str) -> Option<BTreeMap<String, String>> {
        self.secrets.get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    pub fn labels(&self, namespace: &str) -> BTreeMap<String, String> {
        let mut labels = self.namespaces.get(namespace).cloned().unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        labels
    }

    pub fn add(&mut self, object: serde_json::Value) -> Result<(), String> {
        let is_secret = object["kind"] == "Secret";
        let object: DynamicObject =
            graff_api::manifest::decode(&object, "").map_err(|error| error.to_string())?;
        if !is_secret {
            self.namespaces.insert(object.name_any(), object.labels().clone());
            return Ok(());
        }
        let plain: Option<BTreeMap<_, _>> =
            graff_api::manifest::decode(&object.data["stringData"], "stringData")
                .map_err(|error| format!("Secret/{}: {error}", object.name_any()))?;
        let mut entries = graff_controller::secret_entries(&object);
        entries.extend(plain.unwrap_or_default());
        self.secrets
            .insert((object.namespace().unwrap_or("default".into()), object.name_any()), entries);
        Ok(())
    }
}

impl Files {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, loaded: Texts::new(), last_seen: Texts::new() }
    }

    fn read(&self) -> Texts {
        self.paths.iter().map(|path| validate::read(path).map_err(|error| error.0)).collect()
    }

    pub fn load(&mut self) -> Result<Vec<Service>, BadInput> {
        self.loaded = self.read();
        self.parse()
    }

    /// The services after an edit. It counts once it has read the same twice, as a file in the middle
    /// of being saved can be valid too.
    pub fn edited(&mut self) -> Option<Result<Vec<Service>, BadInput>> {
        let texts = self.read();
        let at_rest = texts == self.last_seen;
        self.last_seen = texts;
        (at_rest && self.last_seen != self.loaded).then(|| {
            self.loaded = self.last_seen.clone();
            self.parse()
        })
    }

    fn parse(&self) -> Result<Vec<Service>, BadInput> {
        let (mut all, mut names, mut surroundings) =
            (Vec::new(), HashSet::new(), Surroundings::default());
        for (path, text) in self.paths.iter().zip(&self.loaded) {
            let wrong = |cause: String| BadInput(format!("{}: {cause}", path.display()));
            let text = text.as_ref().map_err(|error| BadInput(error.clone()))?;
            for (title, mut content) in validate::parse(path, text, runs_locally)? {
                let metadata = match &mut content {
                    Content::Switch(it) => &mut it.metadata,
                    Content::BundleRelease(it) => &mut it.metadata,
                    Content::BundleServer(it) => &mut it.metadata,
                    Content::Comments(it) => &mut it.metadata,
                    Content::Foreign(object) => {
                        surroundings.add(object.take()).map_err(wrong)?;
                        continue;
                    }
                };
                let namespace = metadata.namespace.get_or_insert("default".into()).clone();
                let is_name = |name: &str, more| {
                    name.bytes()
                        .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-') || it == more)
                };
                if !is_name(&namespace, b'-') {
                    return Err(wrong(format!(
                        "{title}: metadata.namespace: may hold only a-z, 0-9 and -"
                    )));
                } else if !is_name(metadata.name.as_deref().unwrap_or_default(), b'.') {
                    return Err(wrong(format!(
                        "{title}: metadata.name: may hold only a-z, 0-9, - and ."
                    )));
                } else if !names.insert((namespace, title.clone())) {
                    return Err(wrong(format!("{title}: metadata.name: is used twice")));
                }
                all.push(content);
            }
        }
        let files = || {
            self.paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
        };
        if all.is_empty() {
            return Err(BadInput(format!("{}: there is no Graff resource to run", files())));
        }
        services(all, surroundings.into())
            .map_err(|cause| BadInput(format!("{}: {cause}", files())))
    }
}

/// In the order of the files. A default server stands where its first release does.
fn services(all: Vec<Content>, surroundings: Arc<Surroundings>) -> Result<Vec<Service>, String> {
    let key = |server: &BundleServer| (server.namespace().unwrap_or_default(), server.name_any());
    let declared = all.iter().filter_map(|content| match content {
        Content::BundleServer(server) => Some(key(server)),
        _ => None,
    });
    let mut releases: BTreeMap<_, Vec<_>> = declared.map(|key| (key, Vec::new())).collect();
    let bundles = |server| {
        Service::Bundles(
            Bundles { server, releases: Vec::new(), surroundings: surroundings.clone() }.into(),
        )
    };
    let mut services = Vec::new();
    for content in all {
        match content {
            Content::Switch(switch) => services.push(Service::Switch(switch, surroundings.clone())),
            Content::BundleServer(server) => services.push(bundles(*server)),
            Content::BundleRelease(release) => {
                let (namespace, name) = server_of(
                    &release.namespace().unwrap_or_default(),
                    release.spec.server.as_ref(),
                );
                if !releases.contains_key(&(namespace.clone(), name.clone())) {
                    if release.spec.server.is_some() {
                        return Err(format!(
                            "BundleRelease/{}: spec.server: there is no BundleServer {namespace}/{name}",
                            release.name_any()
                        ));
                    }
                    let mut server = BundleServer::new(&name, Default::default());
                    server.metadata.namespace = Some(namespace.clone());
                    services.push(bundles(server));
                }
                releases.entry((namespace, name)).or_default().push(*release);
            }
            Content::Comments(resource) => {
                let (namespace, name) =
                    (resource.namespace().unwrap_or_default(), resource.name_any());
                let wrong = |health: Health| format!("CommentCluster/{name}: {}", health.message);
                let wanted = Wanted::of(&resource.spec, &namespace, &name).map_err(wrong)?;
                let secrets = wanted
                    .secrets(&mut |name| Ok(surroundings.secret(&namespace, name)))
                    .map_err(wrong)?;
                services.push(Service::Comments(
                    Comments { resource: *resource, wanted, secrets }.into(),
                ));
            }
            Content::Foreign(_) => {}
        }
    }
    for service in &mut services {
        if let Service::Bundles(bundles) = service {
            bundles.releases = releases.remove(&key(&bundles.server)).unwrap_or_default();
        }
    }
    Ok(services)
}

fn runs_locally(content: &Content) -> Result<(), String> {
    match content {
        Content::Switch(switch) if switch.spec.candidate.workload.is_some() => {
            Err("spec.candidate.workload: needs a cluster; give a url instead".into())
        }
        Content::Foreign(object)
            if !matches!(object["kind"].as_str(), Some("Secret" | "Namespace")) =>
        {
            Err("kind: only Graff's resources, Secrets and Namespaces run without a cluster".into())
        }
        _ => Ok(()),
    }
}
