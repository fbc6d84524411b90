//! Graff's kinds, as a command names them.

use std::str::FromStr;

use graff_api::bundles::{BundleRelease, BundleServer};
use graff_api::comments::CommentCluster;
use graff_api::status::Condition;
use graff_api::switch::GraffSwitch;
use kube::api::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Switch,
    Release,
    Server,
    Comments,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Switch, Self::Release, Self::Server, Self::Comments];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Switch => ApiResource::erase::<GraffSwitch>(&()),
            Self::Release => ApiResource::erase::<BundleRelease>(&()),
            Self::Server => ApiResource::erase::<BundleServer>(&()),
            Self::Comments => ApiResource::erase::<CommentCluster>(&()),
        }
    }

    /// What it may be called beside its own two names. The first is its folder in a state directory.
    pub fn aliases(self) -> [&'static str; 3] {
        match self {
            Self::Switch => ["switches", "switch", "gsw"],
            Self::Release => ["releases", "release", "brel"],
            Self::Server => ["servers", "server", "bsrv"],
            Self::Comments => ["sites", "comments", "ccl"],
        }
    }
}

/// A resource of a known kind.
pub struct Found {
    pub kind: Kind,
    pub object: DynamicObject,
}

impl Found {
    /// Drops what is for the API server and the operator alone.
    pub fn tidy(&mut self) {
        self.object.metadata.managed_fields = None;
        self.object
            .data
            .get_mut("status")
            .and_then(|status| status.as_object_mut()?.remove("ledger"));
    }

    /// The one that is true.
    pub fn condition(&self) -> Option<Condition> {
        let all = Vec::<Condition>::deserialize(&self.object.data["status"]["conditions"]).ok()?;
        all.into_iter().find(|it| it.status == "True")
    }

    pub fn typed<K: DeserializeOwned>(&self) -> anyhow::Result<K> {
        Ok(graff_api::manifest::decode(&serde_json::to_value(&self.object)?, "")?)
    }
}

/// `KIND/NAME`, or a name alone.
#[derive(Clone, Debug)]
pub struct Name {
    pub kind: Option<Kind>,
    pub name: String,
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((given, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: text.into() });
        };
        let given = given.to_lowercase();
        let given = given.trim_end_matches(".graff.dev");
        let is_meant = |kind: &Kind| {
            let resource = kind.resource();
            given == resource.plural
                || given == resource.kind.to_lowercase()
                || kind.aliases().contains(&given)
        };
        let kind = Kind::ALL.into_iter().find(is_meant).filter(|_| !name.is_empty());
        let kind =
            kind.ok_or("expected graffswitch/NAME, bundlerelease/NAME, bundleserver/NAME or commentcluster/NAME")?;
        Ok(Self { kind: Some(kind), name: name.into() })
    }
}
