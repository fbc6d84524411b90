//! An app's release in the lab cluster.

use serde_json::{Value, json};

use super::app::{App, Protocol};
use super::artifacts::{Artifacts, zip};
use super::standing;
use crate::cluster::{NODE, Site};
use crate::local::health;
use crate::merged;
use crate::wait::until;

/// A site whose release is that of `app`.
pub struct Shop {
    pub site: Site,
    pub app: App,
    pub artifacts: Artifacts,
}

impl Shop {
    pub async fn on(mut site: Site, protocol: Protocol) -> Self {
        let app = App { namespace: site.namespace.clone(), ..App::new(protocol, "app") };
        site.spec = merged(
            app.spec(),
            json!({"rollout": {"steps": [25, 100], "gate": {"minDuration": "2s", "maxFailureRate": 0.05}}}),
        );
        Self { site, app, artifacts: Artifacts::start(NODE).await }
    }

    pub async fn release(&mut self, code: &str) {
        self.site.apply(json!({"artifact": self.artifacts.put(zip(&self.app.files(code)))})).await;
    }

    pub async fn until_at(&self, phase: &str, percent: u64) -> Value {
        self.site
            .until(&format!("{phase} at {percent}%"), |it| standing(it) == (phase, percent))
            .await
    }

    pub async fn until_server(&self, condition: &str, said: &str) -> Value {
        let reached = |it: &Value| health(it).0 == condition && health(it).2.contains(said);
        until(
            &format!("the server {condition}: {said}"),
            150,
            async || self.site.get("BundleServer", "bundles").await,
            reached,
        )
        .await
    }
}

/// The entry `key` of the Secret `stores`.
pub fn store(key: &str) -> Value {
    json!({"secretKeyRef": {"name": "stores", "key": key}})
}
