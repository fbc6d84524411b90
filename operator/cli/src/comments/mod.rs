//! `graff comments`: a site's archives, and a token for trying it.

mod import;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use graff_api::comments::CommentCluster;
use graff_api::units::Duration;
use graff_comments::admin::EXPORT;
use graff_controller::comments::{api_selector, credentials_name};
use http_body_util::BodyExt;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use kube::ResourceExt;

use crate::admin::AdminPort;
use crate::kind::{Kind, Name};
use crate::target::{Target, TargetArgs};
use crate::{BadInput, print};

/// How long a pod has to answer, where there is another to ask.
const PROBE: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import an export of Disqus, WordPress or Graff. It is all or nothing, and a second run adds only what is new
    Import(import::Args),
    /// Write the whole site as an archive, which imports into any store
    Export {
        name: Name,
        /// Such as site.jsonl.gz [default: standard output]
        file: Option<PathBuf>,
    },
    /// Print a token for a site with auth.signedTokens
    Token {
        name: Name,
        /// The user's id
        #[arg(long, default_value = "trial", value_name = "ID")]
        user: String,
        /// The name that readers see [default: the id]
        #[arg(long = "name", value_name = "NAME")]
        shown: Option<String>,
        #[arg(long)]
        moderator: bool,
        #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = |text: &str| Duration::try_from(text.to_owned()))]
        lifetime: Duration,
    },
}

pub async fn find(target: &Target, Name { kind, name }: Name) -> anyhow::Result<CommentCluster> {
    if kind.is_some_and(|kind| kind != Kind::Comments) {
        return Err(BadInput(format!("{name} is no CommentCluster")).into());
    }
    target.find(&Name { kind: Some(Kind::Comments), name }).await?.typed()
}

/// Of any stable pod of the API, as all have the same store.
pub async fn admin_port(target: &Target, site: &CommentCluster) -> anyhow::Result<AdminPort> {
    let name = site.name_any();
    let mut ports =
        target.admin_ports(site, &credentials_name(&name), &api_selector(&name)).await?;
    while let Some(port) = ports.pop() {
        let answers =
            async || matches!(tokio::time::timeout(PROBE, port.connect()).await, Ok(Ok(_)));
        if ports.is_empty() || answers().await {
            return Ok(port);
        }
    }
    anyhow::bail!("no pod of {name} is running; `graff status` says why")
}

pub async fn run(command: Command, target: TargetArgs) -> anyhow::Result<()> {
    let target = target.open().await?;
    match command {
        Command::Import(args) => import::run(args, &target).await,
        Command::Export { name, file } => {
            export(
                admin_port(&target, &find(&target, name).await?).await?,
                file.filter(|it| it != "-"),
            )
            .await
        }
        Command::Token { name, user, shown, moderator, lifetime } => {
            let site = find(&target, name).await?;
            let at = &site
                .spec
                .auth
                .signed_tokens
                .as_ref()
                .context("its tokens come from its identity provider")?
                .secret_key_ref;
            let secret = target
                .secret(&site.namespace().unwrap_or_default(), &at.secret.name)
                .await?
                .remove(&at.key);
            let secret = secret
                .with_context(|| format!("Secret {} has no key {}", at.secret.name, at.key))?;
            let token = graff_comments::login::sign(
                &secret,
                &user,
                shown.as_ref().unwrap_or(&user),
                moderator,
                lifetime.0.unsigned_abs(),
            )?;
            print(&format!("{token}\n"))
        }
    }
}

async fn export(port: AdminPort, file: Option<PathBuf>) -> anyhow::Result<()> {
    if file.is_none() && std::io::stdout().is_terminal() {
        return Err(
            BadInput("an archive is in gzip; name a file, or redirect the output".into()).into()
        );
    }
    // An earlier archive of this name stays until the new one is whole.
    let draft = |file: &PathBuf| {
        let draft =
            tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().unwrap_or(file));
        draft.with_context(|| format!("cannot write {}", file.display()))
    };
    let (mut draft, mut stdout, mut connection) =
        (file.as_ref().map(draft).transpose()?, std::io::stdout(), port.connect().await?);
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{spinner} {bytes} in {elapsed}")?);
    let mut body = connection.send(EXPORT, Vec::new()).await?;
    while let Some(frame) = body.frame().await {
        let bytes = frame
            .context("the export broke off; the pod's log has the cause")?
            .into_data()
            .unwrap_or_default();
        draft.as_mut().map_or(&mut stdout as &mut dyn Write, |draft| draft).write_all(&bytes)?;
        bar.inc(bytes.len() as u64);
    }
    bar.finish_and_clear();
    let Some((draft, file)) = draft.zip(file) else { return Ok(stdout.flush()?) };
    draft.as_file().sync_all()?;
    draft.persist(&file).with_context(|| format!("cannot write {}", file.display()))?;
    print(&format!("{}: {}\n", file.display(), HumanBytes(bar.position())))
}
