//! Where a command finds resources: in a cluster, or in the state of a `graff run`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};

use crate::kind::{Found, Kind, Name};
use crate::state_dir::StateDir;

#[derive(clap::Args)]
#[command(next_help_heading = "Where")]
pub struct TargetArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The state of a `graff run`, in place of a cluster [default for run: .graff]
    #[arg(long, global = true, value_name = "DIR", conflicts_with_all = ["context", "kubeconfig"])]
    pub state_dir: Option<PathBuf>,
}

pub enum Target {
    Cluster(Client),
    Local(StateDir, Option<String>),
}

impl TargetArgs {
    pub async fn client(&self) -> anyhow::Result<Client> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(path), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        let mut config = config
            .await
            .context("no cluster to talk to; for a `graff run`, pass its --state-dir")?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        Ok(config.try_into()?)
    }

    pub async fn open(self) -> anyhow::Result<Target> {
        Ok(match self.state_dir {
            Some(path) => Target::Local(StateDir::at(path), self.namespace),
            None => Target::Cluster(self.client().await?),
        })
    }
}

fn api(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
    Api::namespaced_with(
        client.clone(),
        namespace.unwrap_or(client.default_namespace()),
        &kind.resource(),
    )
}

impl Target {
    pub async fn list(&self, everywhere: bool) -> anyhow::Result<Vec<Found>> {
        let mut all = Vec::new();
        for kind in Kind::ALL {
            match self {
                Self::Local(folder, _) => all.extend(folder.all(kind, None)?),
                Self::Cluster(client) => {
                    let api = if everywhere {
                        Api::all_with(client.clone(), &kind.resource())
                    } else {
                        api(client, kind, None)
                    };
                    let listed = api.list(&ListParams::default()).await.map_err(refusal)?;
                    all.extend(listed.into_iter().map(|object| Found { kind, object }));
                }
            }
        }
        all.retain(|found| everywhere || self.has(found));
        Ok(all)
    }

    fn has(&self, found: &Found) -> bool {
        !matches!(self, Self::Local(_, namespace @ Some(_)) if found.object.namespace() != *namespace)
    }

    /// A name alone is that of a switch, else of a release, else of a server, else of a site.
    pub async fn find(&self, Name { kind: given, name }: &Name) -> anyhow::Result<Found> {
        for kind in Kind::ALL.into_iter().filter(|kind| given.is_none_or(|given| given == *kind)) {
            let mut found = match self {
                Self::Local(folder, _) => folder.all(kind, Some(name))?,
                Self::Cluster(client) => {
                    let object = api(client, kind, None).get_opt(name).await.map_err(refusal)?;
                    object.map(|object| Found { kind, object }).into_iter().collect()
                }
            };
            found.retain(|found| self.has(found));
            match found.pop() {
                None => {}
                Some(_) if !found.is_empty() => bail!(
                    "several namespaces have a {} {name}; choose one with -n",
                    kind.resource().kind
                ),
                Some(found) => return Ok(found),
            }
        }
        bail!(
            "there is no {} {name}",
            given.map_or("Graff resource".into(), |kind| kind.resource().kind)
        )
    }

    /// In `namespace`, whichever one the caller chose.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> anyhow::Result<Found> {
        let found = match self {
            Self::Local(folder, _) => folder
                .all(kind, Some(name))?
                .into_iter()
                .find(|it| it.object.namespace().as_deref() == Some(namespace)),
            Self::Cluster(client) => {
                let object =
                    api(client, kind, Some(namespace)).get_opt(name).await.map_err(refusal)?;
                object.map(|object| Found { kind, object })
            }
        };
        found.with_context(|| format!("there is no {} {namespace}/{name}", kind.resource().kind))
    }

    /// A Secret's entries. Those of a `graff run` are in its files.
    pub async fn secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        match self {
            Self::Local(state, _) => {
                let found =
                    crate::run::Surroundings::read(&state.manifests()?)?.secret(namespace, name);
                found.with_context(|| format!("its files have no Secret {name}"))
            }
            Self::Cluster(client) => {
                let kind = ApiResource::erase::<k8s_openapi::api::core::v1::Secret>(&());
                let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
                Ok(graff_controller::secret_entries(&api.get(name).await.map_err(refusal)?))
            }
        }
    }

    pub async fn annotate(&self, found: &Found, key: &str, value: &str) -> anyhow::Result<()> {
        match self {
            Self::Local(folder, _) => folder.decide(found, key, value),
            Self::Cluster(client) => {
                let patch =
                    Patch::Merge(serde_json::json!({"metadata": {"annotations": {key: value}}}));
                let api = api(client, found.kind, found.object.metadata.namespace.as_deref());
                api.patch(&found.object.name_any(), &PatchParams::default(), &patch)
                    .await
                    .map(drop)
                    .map_err(refusal)
            }
        }
    }
}

/// The API server's own words, without kube's dump of its whole answer.
pub fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.message.contains("page not found") => {
            anyhow::anyhow!("Graff is not installed in this cluster")
        }
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        other => anyhow::Error::from(other).context("cannot reach the cluster"),
    }
}
