//! `graff`: the operator, its services, the local runner and the commands, in one binary.

mod admin;
mod backing;
mod bundle;
mod check;
mod comments;
mod console;
mod decide;
mod diff;
mod flows;
mod kind;
mod operator;
mod run;
mod serve;
mod state_dir;
mod status;
mod sync;
mod table;
mod target;
mod validate;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use graff_rollout::Decision;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Changes live systems only on evidence.
#[derive(Parser)]
#[command(name = "graff", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: target::TargetArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run the resources in FILE without a cluster, and follow edits to it
    Run(run::Args),
    /// Show progress and evidence
    Status(status::Args),
    /// Serve the web console on loopback
    Console(console::Args),
    /// Show recent mismatches side by side, and suggested rules
    Diff(diff::Args),
    /// Send the same requests to two services and compare the answers, for a pipeline
    Check(Box<check::Args>),
    /// Plan or verify the copy of a switch's data from MongoDB to MySQL
    #[command(subcommand)]
    Sync(sync::Command),
    /// Pack an app update, or push it to where a BundleRelease can fetch it
    #[command(subcommand)]
    Bundle(Box<bundle::Command>),
    /// Import or export a site's comments, or make a token for trying it
    #[command(subcommand)]
    Comments(comments::Command),
    /// Find and show what a site's services told each other, and retry what failed
    #[command(subcommand)]
    Flows(flows::Command),
    /// Send the current revision to all pods or to its next step, whatever its verdict; or approve routes
    Promote(decide::Args),
    /// Roll the current revision back; or take routes in Auto back to legacy and keep them there
    Abort(decide::Args),
    /// Try the current revision again; or start the evidence of routes afresh
    Retry(decide::Args),
    /// Check manifests as the API server would, offline
    Validate(validate::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a completion script for a shell
    Completion { shell: clap_complete::Shell },
    /// Run the operator, as the chart does
    Operator(Box<operator::Args>),
    /// Run one of Graff's services, as its pods do
    Serve(Box<serve::Args>),
}

/// Input that can't be used. It exits with 2, as a wrong option does.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let as_plugin = std::env::args_os()
        .next()
        .is_some_and(|path| std::path::Path::new(&path).ends_with("kubectl-graff"));
    let matches =
        Cli::command().bin_name(if as_plugin { "kubectl graff" } else { "graff" }).get_matches();
    let Cli { command, target } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Command::Run(args) => run::run(args, target).await,
        Command::Status(args) => status::show(args, target).await,
        Command::Console(args) => console::run(args, target).await,
        Command::Diff(args) => diff::show(args, target).await,
        Command::Check(args) => match check::check(*args).await {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Sync(command) => sync::run(command, target).await,
        Command::Bundle(command) => bundle::run(*command).await,
        Command::Comments(command) => comments::run(command, target).await,
        Command::Flows(command) => flows::run(command, target).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "graff", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Promote(args) => decide::decide(Decision::Promote, args, target).await,
        Command::Abort(args) => decide::decide(Decision::Abort, args, target).await,
        Command::Retry(args) => decide::decide(Decision::Retry, args, target).await,
        Command::Validate(args) => validate::validate(&args),
        Command::Crds => {
            graff_api::crds::to_yaml().map_err(Into::into).and_then(|yaml| print(&yaml))
        }
        Command::Operator(args) => operator::run(*args, target).await,
        Command::Serve(args) => serve::serve(*args).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            graff_runtime::causes(error.as_ref())
                .lines()
                .for_each(|line| eprintln!("graff: {line}"));
            ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
        }
    }
}

/// Writes to standard output, with colour only for a terminal. Unlike `print!`, it doesn't panic when the reader has left.
fn print(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
