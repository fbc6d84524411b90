//! A service's config: mounted as a file so that it survives restarts, and pushed so that it is prompt.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The field `format` of every config. Pods of two versions read one config during an upgrade.
pub type Format = crate::schema::Format<1>;

/// A service whose config is swapped while it runs.
pub trait Configured: Send + Sync + 'static {
    type Config: DeserializeOwned + Send + 'static;
    type Error: std::error::Error;

    /// Takes `config` if its revision is higher than the running one's. On an error nothing changes.
    fn configure(&self, config: Self::Config) -> Result<(), Self::Error>;
}

/// The format is read first, since a later one may differ in any field.
pub fn parse<C: DeserializeOwned>(json: &[u8]) -> serde_json::Result<C> {
    #[derive(Deserialize)]
    struct Head {
        #[serde(default, rename = "format")]
        _format: Format,
    }
    serde_json::from_slice::<Head>(json).and_then(|_| serde_json::from_slice(json))
}

/// Gives the cause if `service` does not take it.
pub(crate) fn offer<S: Configured>(service: &S, json: &[u8]) -> Result<(), String> {
    let config = parse(json).map_err(|error| error.to_string())?;
    service.configure(config).map_err(|error| crate::causes(&error))
}

/// Offers `service` the contents of `path`, now and whenever they change.
pub async fn follow<S: Configured>(service: Arc<S>, path: PathBuf) {
    let mut last = None;
    loop {
        let read = tokio::fs::read(&path).await.map_err(|error| error.to_string());
        if last.as_ref() != Some(&read) {
            if let Err(error) = read.clone().and_then(|json| offer(&*service, &json)) {
                tracing::error!(path = %path.display(), error, "cannot load the config");
            }
            last = Some(read);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
