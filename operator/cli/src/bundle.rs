//! `graff bundle`: from a folder to a pinned artifact, and the YAML for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use graff_bundles::archive::MAX_ARCHIVE;
use graff_bundles::blob::Hash;
use graff_bundles::content::Protocol;
use graff_bundles::pack::{self, Packed};
use graff_bundles::signing::Key;
use graff_bundles::source::{Credentials, Source};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::{BadInput, print, validate};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Zip an Expo export, a React Native bundle or a mini-program, and print its BundleRelease
    Pack {
        #[command(flatten)]
        input: Input,
        /// Where to write the zip [default: the folder's name and .zip]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Upload an archive, or a folder after packing it, and print its BundleRelease
    #[command(
        after_help = "Credentials come from GRAFF_TOKEN, GRAFF_USERNAME and GRAFF_PASSWORD, from the AWS_ \
        variables, or from Docker's config.json."
    )]
    Push {
        #[command(flatten)]
        input: Input,
        /// oci://REGISTRY/REPOSITORY:TAG, s3://BUCKET/KEY, or an https:// URL that takes a PUT
        url: String,
        /// Speak plain HTTP to an OCI registry
        #[arg(long)]
        insecure: bool,
    },
}

#[derive(clap::Args)]
pub struct Input {
    /// A folder, or a zip or tar.gz
    path: PathBuf,
    /// [default: what the files look like]
    #[arg(long, value_enum)]
    protocol: Option<ProtocolName>,
    /// Sign a CodePush package with this RSA private key
    #[arg(long, value_name = "PEM_FILE")]
    sign: Option<PathBuf>,
    /// spec.app [default: the Expo slug, or the folder's name]
    #[arg(long)]
    app: Option<String>,
    /// spec.channel
    #[arg(long, default_value = "production")]
    channel: String,
    /// For Expo [default: the app config's]
    #[arg(long)]
    runtime_version: Option<String>,
    /// For CodePush
    #[arg(long)]
    deployment_key: Option<String>,
    /// For CodePush the binary versions, for a package the host versions
    #[arg(long, default_value = "*", value_name = "RANGE")]
    versions: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ProtocolName {
    Expo,
    Codepush,
    Package,
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    let (Command::Pack { input, .. } | Command::Push { input, .. }) = &command;
    let mut packed =
        input.pack().map_err(|error| BadInput(format!("{}: {error:#}", input.path.display())))?;
    let (zip, mut artifact) = (std::mem::take(&mut packed.zip), json!({}));
    let size = HumanBytes(zip.len() as u64);
    artifact["digest"] = Hash::of(&zip).digest().into();
    let url = match &command {
        Command::Pack { output, .. } => {
            let output = std::path::absolute(
                output.clone().unwrap_or_else(|| format!("{}.zip", input.stem()).into()),
            )?;
            if output.starts_with(std::path::absolute(&input.path)?) {
                return Err(BadInput(format!(
                    "{} would be part of what is packed; choose another with -o",
                    output.display()
                ))
                .into());
            }
            std::fs::write(&output, zip)
                .with_context(|| format!("cannot write {}", output.display()))?;
            eprintln!("Wrote {size} to {}", output.display());
            url::Url::from_file_path(&output).ok().context("the path makes no URL")?.into()
        }
        Command::Push { url, insecure, .. } => {
            let style =
                ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}, {eta} left")?;
            let bar = ProgressBar::new(size.0).with_style(style);
            let (source, shown) = (
                Source { url: url.clone(), credentials: credentials(), insecure: *insecure },
                bar.clone(),
            );
            let url = source.public_url();
            source
                .push(zip.into(), Arc::new(move |bytes| shown.inc(bytes)))
                .await
                .with_context(|| format!("cannot push to {url}"))?;
            bar.finish_and_clear();
            eprintln!("Pushed {size} to {url}");
            if *insecure {
                artifact["insecure"] = true.into();
            }
            url
        }
    };
    artifact["url"] = url.into();
    print(&graff_api::yaml::to_string(&input.release(&packed, artifact))?)
}

impl Input {
    fn stem(&self) -> String {
        let path = self.path.canonicalize().unwrap_or_default();
        path.file_prefix().map_or("bundle".into(), |name| name.to_string_lossy().into_owned())
    }

    fn pack(&self) -> anyhow::Result<Packed> {
        let protocol = self
            .protocol
            .map(|name| [Protocol::Expo, Protocol::CodePush, Protocol::Package][name as usize]);
        let key = self
            .sign
            .as_deref()
            .map(|path| Key::from_pem(&validate::read(path)?).context("--sign"))
            .transpose()?;
        if self.path.is_dir() {
            return Ok(pack::pack(&self.path, protocol, key.as_ref())?);
        }
        anyhow::ensure!(key.is_none(), "--sign takes a folder");
        Ok(pack::adopt(validate::read_bytes(&self.path, MAX_ARCHIVE)?, protocol)?)
    }

    fn release(&self, packed: &Packed, artifact: Value) -> Value {
        let config = packed.expo_config.clone().unwrap_or_default();
        let app = self
            .app
            .clone()
            .or(config["slug"].as_str().map(Into::into))
            .unwrap_or_else(|| self.stem());
        // A null is refused, where a placeholder would publish a release that no device gets.
        let or_null = |value: Option<&str>, option: &str| {
            if value.is_none() {
                eprintln!("Replace the null below, or pass {option}");
            }
            json!(value)
        };
        let (field, terms) = match packed.protocol {
            Protocol::Expo => {
                if packed.expo_config.is_none() {
                    eprintln!(
                        "Constants.expoConfig will be empty. Add it: npx expo config --type public --json > DIR/expoConfig.json"
                    );
                }
                let by_policy = config["version"]
                    .as_str()
                    .filter(|_| config["runtimeVersion"]["policy"] == "appVersion");
                let runtime = self
                    .runtime_version
                    .as_deref()
                    .or(config["runtimeVersion"].as_str())
                    .or(by_policy);
                ("expo", json!({"runtimeVersion": or_null(runtime, "--runtime-version")}))
            }
            Protocol::CodePush => {
                let key = or_null(self.deployment_key.as_deref(), "--deployment-key");
                ("codePush", json!({"deploymentKey": key, "binaryVersions": self.versions}))
            }
            Protocol::Package => ("package", json!({"hostVersions": self.versions})),
        };
        let name = format!("{app}-{}", self.channel)
            .to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        json!({
            "apiVersion": "graff.dev/v1alpha1",
            "kind": "BundleRelease",
            "metadata": {"name": name.trim_matches('-')},
            "spec": {"app": app, "channel": self.channel, "artifact": artifact, field: terms},
        })
    }
}

fn credentials() -> Credentials {
    let mut all: BTreeMap<_, _> =
        std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).collect();
    for key in ["token", "username", "password"] {
        all.extend(
            std::env::var(format!("GRAFF_{}", key.to_uppercase()))
                .map(|value| (key.to_owned(), value)),
        );
    }
    let docker = std::env::var_os("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or(std::env::home_dir().map(|home| home.join(".docker")));
    let config = docker
        .and_then(|folder| std::fs::read_to_string(Path::new(&folder).join("config.json")).ok());
    all.extend(config.map(|config| (Credentials::DOCKER_CONFIG.to_owned(), config)));
    Credentials(all)
}
