//! `graff sync`: the plan of a sync, a verification now, and the way out of a block.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use graff_api::decision;
use graff_api::manifest::Content;
use graff_api::switch::{GraffSwitch, SyncPhase};
use graff_controller::switch::sync_scope;
use graff_sync::config::Scope;
use indicatif::{ProgressBar, ProgressStyle};

use crate::decide::Order;
use crate::kind::{Found, Kind, Name};
use crate::run::Surroundings;
use crate::status::Output;
use crate::table::printable;
use crate::target::{Target, TargetArgs};
use crate::{BadInput, print, validate};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the tables that a sync would make, and the values that would not fit them. It writes nothing
    Plan {
        /// Files with a GraffSwitch and its Secret, or the name of one that runs
        #[arg(value_name = "FILE|NAME", required_unless_present = "source")]
        what: Vec<PathBuf>,
        /// The MongoDB URL, in place of the Secret's
        #[arg(long, env = "GRAFF_SOURCE", hide_env_values = true, value_name = "URL")]
        source: Option<String>,
    },
    /// Compare both sides now, and repair the target. Exits with 1 if they differed
    Verify {
        name: Name,
        #[arg(short, long, value_enum, default_value = "text")]
        output: Output,
    },
    /// After a drop or a rename, make the target follow the source as it is now
    Retry { name: Name },
}

pub async fn run(command: Command, target: TargetArgs) -> anyhow::Result<()> {
    match command {
        Command::Plan { what, source } => plan(what, source, target).await,
        Command::Verify { name, output } => verify(&target.open().await?, name, output).await,
        Command::Retry { name } => {
            let target = target.open().await?;
            let found = find(&target, &name).await?.0;
            Order::retry_sync().give(&target, &found).await?;
            print(&format!("graffswitch/{}: asked to retry its sync\n", name.name))
        }
    }
}

async fn find(target: &Target, name: &Name) -> anyhow::Result<(Found, GraffSwitch)> {
    let found = target.find(&Name { kind: Some(Kind::Switch), ..name.clone() }).await?;
    let switch: GraffSwitch = found.typed()?;
    anyhow::ensure!(switch.spec.sync.is_some(), "GraffSwitch {} has no spec.sync", name.name);
    Ok((found, switch))
}

async fn verify(target: &Target, name: Name, output: Output) -> anyhow::Result<()> {
    let (mut request, mut told) = (None::<jiff::Timestamp>, String::new());
    loop {
        let (found, switch) = find(target, &name).await?;
        let status = switch.status.and_then(|status| status.sync).unwrap_or_default();
        match status.phase {
            SyncPhase::CutOver => {
                bail!("writes have moved to the candidate, so there is nothing to compare with")
            }
            // One that was asked for later serves as well.
            _ if request.is_some() && status.verify_request.parse().ok() >= request => {
                print(&match output {
                    Output::Json => format!("{:#}\n", serde_json::json!(status)),
                    Output::Text => crate::status::sync::describe(&status),
                })?;
                let wrong: i64 = status
                    .collections
                    .iter()
                    .flat_map(|it| it.findings())
                    .map(|(_, rows)| rows.count)
                    .sum();
                anyhow::ensure!(
                    wrong == 0,
                    "{wrong} rows differed, and {}",
                    if status.verified { "are repaired" } else { "could not all be repaired" }
                );
                return Ok(());
            }
            SyncPhase::Blocked => bail!("the sync is blocked: {}", printable(&status.message)),
            phase => {
                let now =
                    if phase == SyncPhase::Copying { "Waiting for the copy" } else { "Verifying" };
                if std::mem::replace(&mut told, now.into()) != now {
                    eprintln!("{now}");
                }
            }
        }
        if request.is_none() {
            target
                .annotate(
                    &found,
                    decision::VERIFY,
                    &request.insert(jiff::Timestamp::now()).to_string(),
                )
                .await?;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The switch with a sync that `what` stands for, and the files' Secrets.
async fn read(
    mut what: Vec<PathBuf>,
    target: &Option<Target>,
) -> anyhow::Result<(GraffSwitch, Surroundings)> {
    let (mut named, mut surroundings, mut switches) = (None, Surroundings::default(), Vec::new());
    if let ([name], Some(target)) = (what.as_slice(), target)
        && !name.exists()
        && name != "-"
    {
        named = Some(
            find(target, &name.to_string_lossy().parse().map_err(anyhow::Error::msg)?).await?.1,
        );
        what = if let Target::Local(state, _) = target { state.manifests()? } else { Vec::new() };
    }
    for path in &what {
        for (_, content) in validate::parse(path, &validate::read(path)?, |_| Ok(()))? {
            match content {
                Content::Switch(switch) if switch.spec.sync.is_some() => switches.push(*switch),
                Content::Foreign(object) if object["kind"] == "Secret" => {
                    surroundings.add(object).map_err(BadInput)?
                }
                _ => {}
            }
        }
    }
    let count = switches.len();
    let switch = named.or(switches.pop().filter(|_| count == 1));
    Ok((
        switch.ok_or(BadInput(format!(
            "the files must hold one GraffSwitch with spec.sync, not {count}"
        )))?,
        surroundings,
    ))
}

async fn plan(
    what: Vec<PathBuf>,
    mut url: Option<String>,
    target: TargetArgs,
) -> anyhow::Result<()> {
    let (mut scope, target) =
        (Scope { others: true, ..Scope::default() }, target.open().await.ok());
    if !what.is_empty() {
        let (switch, surroundings) = read(what, &target).await?;
        let (sync, namespace) =
            (switch.spec.sync.context("it has no spec.sync")?, switch.metadata.namespace);
        let (name, key) =
            (&sync.source.secret_key_ref.secret.name, &sync.source.secret_key_ref.key);
        let mut entries = surroundings.secret(namespace.as_deref().unwrap_or("default"), name);
        if let (None, None, Some(target @ Target::Cluster(client))) = (&url, &entries, &target) {
            entries = Some(
                target
                    .secret(namespace.as_deref().unwrap_or(client.default_namespace()), name)
                    .await?,
            );
        }
        url = url.or(entries.unwrap_or(BTreeMap::new()).remove(key));
        scope = sync_scope(&sync);
    }
    let url = url.ok_or(BadInput(
        "spec.sync.source: its Secret was not found; add the file that has it, or pass --source"
            .into(),
    ))?;
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
        "{bar:40} {human_pos} of {human_len} documents, {eta} left",
    )?);
    let plans = graff_sync::plan::plan(&url, &scope, |read, all| {
        bar.update(|state| (state.set_len(all), state.set_pos(read)).1)
    })
    .await;
    bar.finish_and_clear();
    for plan in plans? {
        let drift = plan.overflow.iter().map(|it| {
            format!(
                "{} is {} in {} documents, and goes to _overflow there",
                it.field, it.kind, it.count
            )
        });
        let notes =
            [format!("{}: {} documents", plan.collection, plan.documents)].into_iter().chain(drift);
        let comments: String = notes
            .chain(plan.notes.iter().map(|note| format!("index {note}")))
            .map(|it| format!("-- {}\n", printable(&it)))
            .collect();
        print(&format!("{comments}{};\n\n", plan.ddl.join(";\n")))?;
    }
    Ok(())
}
