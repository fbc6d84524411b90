//! Asks a resource's pods how they fare, and how many requests they have failed since they were last asked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use graff_rollout::Count;
use graff_runtime::admin::Credentials;
use graff_runtime::causes;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::de::DeserializeOwned;

use super::links::Link;
use crate::gray;
use crate::own_pods::Heard;

const PATIENCE: Duration = Duration::from_secs(1);

pub trait Vitals: Clone + DeserializeOwned {
    const PATH: &str;

    /// The failed requests among all, since the pod started.
    fn requests(&self) -> Count;
}

/// By uid: each pod that was asked last time, and what it last said.
pub struct Asked<V>(pub BTreeMap<String, (Link, Option<V>)>);

impl<V: Vitals> Asked<V> {
    pub fn nobody() -> Self {
        Self(BTreeMap::new())
    }

    /// Forgets all but `pods`.
    pub async fn hear(
        &mut self,
        pods: Vec<&Arc<Pod>>,
        credentials: Option<&Credentials>,
    ) -> Vec<Heard<V>> {
        let mut known = std::mem::take(&mut self.0);
        let mut calls = Vec::new();
        for pod in pods {
            let (Some(uid), Some(address), Some(credentials)) =
                (pod.uid(), gray::admin_address(pod), credentials)
            else {
                continue;
            };
            let (mut link, before) =
                known.remove(&uid).unwrap_or_else(|| (Link::new(address), None));
            calls.push(async move {
                let vitals = link
                    .call::<V>(credentials, V::PATH, &(), PATIENCE)
                    .await
                    .map_err(|error| causes(&error));
                let since = |(now, before): (&V, &V)| {
                    let (now, before) = (now.requests(), before.requests());
                    Count::new(
                        now.bad.saturating_sub(before.bad),
                        now.total.saturating_sub(before.total),
                    )
                };
                let requests =
                    vitals.as_ref().ok().zip(before.as_ref()).map(since).unwrap_or_default();
                (
                    (uid, (link, vitals.clone().ok().or(before))),
                    Heard { pod: pod.clone(), vitals, requests },
                )
            });
        }
        let heard;
        (self.0, heard) = join_all(calls).await.into_iter().unzip();
        heard
    }
}

impl Vitals for graff_bundles::edge::Vitals {
    const PATH: &str = graff_bundles::edge::VITALS_PATH;

    fn requests(&self) -> Count {
        Count::new(self.failures, self.requests)
    }
}

impl Vitals for graff_comments::admin::Vitals {
    const PATH: &str = graff_comments::admin::VITALS;

    fn requests(&self) -> Count {
        Count::new(self.failures, self.requests)
    }
}
