//! One app and its devices, alike in all three protocols.

use anyhow::Context;
use http::request::Builder;
use serde_json::{Value, json};

use super::artifacts::Files;
use crate::client::{Client, Reply, request, whole};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Expo,
    CodePush,
    Package,
}

#[derive(Clone, Debug)]
pub struct App {
    pub protocol: Protocol,
    pub namespace: String,
    /// Also the name of its BundleRelease, and its deployment key.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// Its update id, label or version. Empty for an order to drop what the device holds.
    pub name: String,
    /// Equal for equal contents.
    pub content: String,
    pub url: String,
    /// The manifest, the update_info or the update.
    pub whole: Value,
}

#[derive(Clone, Debug)]
pub struct Device {
    pub id: String,
    pub address: String,
    pub holds: Option<Offer>,
}

impl Device {
    /// Each of the first 65,536 is on a network of its own.
    pub fn number(n: u32) -> Self {
        Self {
            id: format!("device-{n}"),
            address: format!("11.{}.{}.7", n >> 8 & 255, n & 255),
            holds: None,
        }
    }

    pub fn holding(&self, offer: &Offer) -> Self {
        Self { holds: Some(offer.clone()), ..self.clone() }
    }
}

async fn send(
    client: &mut Client,
    device: &Device,
    request: Builder,
    body: Value,
) -> anyhow::Result<Reply> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let reply = client
        .try_send(request.header("x-forwarded-for", &device.address).body(whole(body))?)
        .await?;
    Ok(reply.ok()?)
}

impl App {
    pub fn new(protocol: Protocol, name: &str) -> Self {
        Self { protocol, namespace: "default".into(), name: name.into() }
    }

    /// One of each protocol.
    pub fn all() -> [Self; 3] {
        [
            Self::new(Protocol::Expo, "expo"),
            Self::new(Protocol::CodePush, "codepush"),
            Self::new(Protocol::Package, "package"),
        ]
    }

    /// All but the artifact.
    pub fn spec(&self) -> Value {
        match self.protocol {
            Protocol::Expo => json!({"app": self.name, "expo": {"runtimeVersion": "1.0.0"}}),
            Protocol::CodePush => {
                json!({"app": self.name, "codePush": {"deploymentKey": self.name, "binaryVersions": "^1.0.0"}})
            }
            Protocol::Package => {
                json!({"app": self.name, "package": {"platforms": ["ios"], "hostVersions": ">=1"}})
            }
        }
    }

    /// A release whose code is `code`, beside an image that never changes.
    pub fn files(&self, code: &str) -> Files {
        let mut random = fastrand::Rng::with_seed(1);
        let (code, image) = (
            code.as_bytes().to_vec(),
            std::iter::repeat_with(|| random.u8(..)).take(20_000).collect(),
        );
        let platform = json!({"bundle": "bundles/index.hbc", "assets": [{"path": "assets/0a1b", "ext": "png"}]});
        let metadata = json!({"version": 0, "bundler": "metro", "fileMetadata": {"ios": platform, "android": platform}});
        let files = match self.protocol {
            Protocol::Expo => vec![
                ("bundles/index.hbc", code),
                ("assets/0a1b", image),
                ("metadata.json", metadata.to_string().into()),
                ("expoConfig.json", json!({"name": self.name}).to_string().into()),
            ],
            Protocol::CodePush => {
                vec![("CodePush/main.jsbundle", code), ("CodePush/assets/logo.png", image)]
            }
            Protocol::Package => vec![("app.js", code), ("assets/logo.png", image)],
        };
        files.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).collect()
    }

    pub fn expo_request(&self, device: &Device) -> Builder {
        let current =
            device.holds.as_ref().map_or("00000000-0000-4000-8000-000000000001", |it| &it.name);
        request("GET", &format!("/expo/{}/{}/manifest", self.namespace, self.name))
            .header("expo-protocol-version", "1")
            .header("expo-platform", "ios")
            .header("expo-runtime-version", "1.0.0")
            .header("accept", "multipart/mixed,application/expo+json,application/json")
            .header("eas-client-id", &device.id)
            .header("expo-current-update-id", current)
    }

    fn package_request(&self, device: &Device, action: &str) -> (Builder, Value) {
        let device = json!({"device": {"id": device.id, "platform": "ios", "hostVersion": "1.2"}});
        (request("POST", &format!("/packages/v1/{}/{action}", self.namespace)), device)
    }

    pub async fn check(
        &self,
        client: &mut Client,
        device: &Device,
    ) -> anyhow::Result<Option<Offer>> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let offer = |name, content, url, whole: &Value| {
            Some(Offer {
                name: text(name),
                content: text(content),
                url: text(url),
                whole: whole.clone(),
            })
        };
        let held = device.holds.clone().unwrap_or_default();
        Ok(match self.protocol {
            Protocol::Expo => {
                let body =
                    send(client, device, self.expo_request(device), Value::Null).await?.text();
                let part: Value = serde_json::from_str(
                    body.lines().find(|line| line.starts_with('{')).unwrap_or("null"),
                )?;
                match (part["type"].as_str(), &part["launchAsset"]) {
                    (Some("rollBackToEmbedded"), _) => {
                        Some(Offer { whole: part, ..Offer::default() })
                    }
                    (_, Value::Null) => None,
                    (_, launch) => offer(&part["id"], &launch["hash"], &launch["url"], &part),
                }
            }
            Protocol::CodePush => {
                let query = format!(
                    "deployment_key={}&app_version=1.2&client_unique_id={}",
                    self.name, device.id
                );
                let path = format!(
                    "/v0.1/public/codepush/update_check?{query}&label={}&package_hash={}",
                    held.name, held.content
                );
                let answer: Value = serde_json::from_slice(
                    &send(client, device, request("GET", &path), Value::Null).await?.body,
                )?;
                let info = &answer["update_info"];
                offer(&info["label"], &info["package_hash"], &info["download_url"], info)
                    .filter(|_| info["is_available"] == true)
            }
            Protocol::Package => {
                let (request, mut body) = self.package_request(device, "check");
                body["packages"] = json!({&self.name: held.name.parse().unwrap_or(0)});
                let answer: Value =
                    serde_json::from_slice(&send(client, device, request, body).await?.body)?;
                match &answer["updates"][0] {
                    Value::Null => answer["remove"].get(0).map(|_| Offer::default()),
                    update => offer(
                        &update["version"],
                        &update["full"]["sha256"],
                        &update["full"]["url"],
                        update,
                    ),
                }
            }
        })
    }

    /// Says, as the protocol's client does, that `offer` started or failed to.
    pub async fn report(
        &self,
        client: &mut Client,
        device: &Device,
        offer: &Offer,
        started: bool,
    ) -> anyhow::Result<()> {
        let (request, body) = match self.protocol {
            Protocol::Expo if started => (self.expo_request(&device.holding(offer)), Value::Null),
            Protocol::Expo => (
                self.expo_request(device)
                    .header("expo-recent-failed-update-ids", format!("{:?}", offer.name)),
                Value::Null,
            ),
            Protocol::CodePush => {
                let status = if started { "DeploymentSucceeded" } else { "DeploymentFailed" };
                let body = json!({"deployment_key": self.name, "client_unique_id": device.id, "app_version": "1.2", "label": offer.name, "status": status});
                (request("POST", "/v0.1/public/codepush/report_status/deploy"), body)
            }
            Protocol::Package => {
                let (request, mut body) = self.package_request(device, "report");
                let outcome = if started { "Running" } else { "Failed" };
                body["reports"] = json!([{"name": self.name, "version": offer.name.parse::<u32>()?, "outcome": outcome}]);
                (request, body)
            }
        };
        send(client, device, request, body).await.map(drop)
    }

    /// The code of `offer`, from the server that `client` talks to.
    pub async fn code(&self, client: &mut Client, offer: &Offer) -> anyhow::Result<String> {
        let path = offer.url.parse::<http::Uri>()?.path().to_owned();
        let blob = send(client, &Device::number(0), request("GET", &path), Value::Null).await?;
        if self.protocol == Protocol::Expo {
            return Ok(blob.text());
        }
        let mut zip = zip::ZipArchive::new(std::io::Cursor::new(blob.body))?;
        let file = zip.by_name(&self.files("")[0].0).context("the zip has no code")?;
        Ok(std::io::read_to_string(file)?)
    }
}
