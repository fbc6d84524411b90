//! Reaches a resource's admin ports, with the caller's own rights.

use anyhow::Context;
use graff_controller::ADMIN_PORT;
use graff_runtime::admin::{Connection, Credentials};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::state_dir::ADMIN_ANNOTATION;
use crate::target::{Target, refusal};

enum Way {
    Local(std::net::SocketAddr),
    Forward(Box<Api<Pod>>),
}

pub struct AdminPort {
    /// Of its pod.
    pub name: String,
    way: Way,
    credentials: Credentials,
}

impl Target {
    /// Those of the running pods that `selector` picks, whose credentials are in the Secret `secret`; or the one of a `graff run`.
    pub async fn admin_ports(
        &self,
        resource: &impl ResourceExt,
        secret: &str,
        selector: &str,
    ) -> anyhow::Result<Vec<AdminPort>> {
        let namespace = resource.namespace().unwrap_or_default();
        let client = match self {
            Self::Cluster(client) => client,
            Self::Local(state, _) => {
                let address = resource
                    .annotations()
                    .get(ADMIN_ANNOTATION)
                    .context("the state holds no address")?;
                return Ok(vec![AdminPort {
                    name: "graff run".into(),
                    way: Way::Local(address.parse()?),
                    credentials: state.credentials()?,
                }]);
            }
        };
        let mut entries = self.secret(&namespace, secret).await?;
        let credentials = Credentials::from_entries(|key| {
            entries.remove(key).context("the admin port's Secret is incomplete")
        })?;
        let api = Api::<Pod>::namespaced(client.clone(), &namespace);
        let running = ListParams::default().labels(selector).fields("status.phase=Running");
        let pods = api
            .list_metadata(&running)
            .await
            .map_err(refusal)?
            .into_iter()
            .filter(|pod| pod.metadata.deletion_timestamp.is_none());
        Ok(pods
            .map(|pod| AdminPort {
                name: pod.name_any(),
                way: Way::Forward(api.clone().into()),
                credentials: credentials.clone(),
            })
            .collect())
    }
}

impl AdminPort {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        match &self.way {
            Way::Local(address) => Connection::open(address, &self.credentials)
                .await
                .context("this `graff run` does not answer"),
            Way::Forward(api) => {
                let mut forward = api
                    .portforward(&self.name, &[ADMIN_PORT])
                    .await
                    .map_err(refusal)
                    .context("cannot port-forward")?;
                Ok(Connection::over(
                    forward.take_stream(ADMIN_PORT).context("cannot port-forward")?,
                    &self.credentials,
                )
                .await?)
            }
        }
    }
}
