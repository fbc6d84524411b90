//! `graff status`.

mod bundles;
mod comments;
mod switch;
pub mod sync;

use std::time::Duration;

use graff_api::status::{READY, RolloutStatus};

use crate::kind::{Found, Kind, Name};
use crate::print;
use crate::state_dir::key;
use crate::table::{aligned, printable};
use crate::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    /// One resource [default: all]
    #[arg(value_name = "KIND/NAME")]
    name: Option<Name>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    /// Print it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

pub async fn show(args: Args, target: TargetArgs) -> anyhow::Result<()> {
    let target = target.open().await?;
    let mut shown = String::new();
    loop {
        let mut all = match &args.name {
            Some(name) => vec![target.find(name).await?],
            None => target.list(args.all_namespaces).await?,
        };
        all.iter_mut().for_each(Found::tidy);
        let items = || serde_json::json!({"items": all.iter().map(|found| &found.object).collect::<Vec<_>>()});
        let text = match args.output {
            Output::Json if args.watch => format!("{}\n", items()),
            Output::Json => format!("{:#}\n", items()),
            Output::Text if all.is_empty() => "No resources.\n".into(),
            Output::Text => all.iter().map(describe).collect(),
        };
        if text != shown {
            print(&text)?;
            shown = text;
        }
        if !args.watch {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn describe(found: &Found) -> String {
    let health = match found.condition() {
        Some(ready) if ready.type_ == READY => "Ready".into(),
        Some(other) => format!("{} ({}): {}", other.type_, other.reason, printable(&other.message)),
        None => "not taken up by an operator yet".into(),
    };
    let details = match found.kind {
        Kind::Switch => found.typed().map(switch::describe),
        Kind::Release => found.typed().map(bundles::release),
        Kind::Server => found.typed().map(bundles::server),
        Kind::Comments => found.typed().map(comments::describe),
    };
    let details = details
        .unwrap_or_else(|error| format!("  cannot read it: {}\n", printable(&error.to_string())));
    format!("{} {}: {health}\n{details}\n", found.kind.resource().kind, key(&found.object))
}

fn labelled<const N: usize>(lines: [(&str, Option<String>); N]) -> String {
    let lines: Vec<_> =
        lines.into_iter().filter_map(|(label, line)| Some([label.to_owned(), line?])).collect();
    aligned("  ", &lines)
}

fn rollout(rollout: &RolloutStatus) -> String {
    let RolloutStatus { phase, revision, stable_revision, reason, message, .. } = rollout;
    let stable = if revision == stable_revision || stable_revision.is_empty() {
        String::new()
    } else {
        format!(", stable {stable_revision}")
    };
    format!("{phase:?}, revision {revision}{stable}. {reason}: {message}")
}
