//! `graff check`: one parity check, for a pipeline.

mod recorded;
mod report;
mod requests;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use graff_api::manifest::decode;
use graff_api::switch::GraffSwitchSpec;
use graff_switch::check::Checker;
use graff_switch::config::Upstream;
use indicatif::{ProgressBar, ProgressStyle};

use self::recorded::{Entries, Entry};
use self::report::{Report, Verdict};
use self::requests::Requests;
use crate::{BadInput, print, validate};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the answers are equal, 1 if they differ, and 2 if it could not check."
)]
pub struct Args {
    #[arg(long, value_name = "URL")]
    legacy: String,
    #[arg(long, value_name = "URL")]
    candidate: String,
    /// A list with one path a line, an access log, a HAR file or a GraffSwitch; - is standard input
    #[arg(long, value_name = "FILE")]
    requests: PathBuf,
    /// A GraffSwitch whose compare rules and routes apply
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// A value that may differ or be missing
    #[arg(long, value_name = "JSONPATH")]
    ignore: Vec<String>,
    /// An array whose order doesn't count
    #[arg(long, value_name = "JSONPATH")]
    unordered: Vec<String>,
    /// A response header that may differ or be missing
    #[arg(long, value_name = "NAME")]
    ignore_header: Vec<String>,
    /// A header for every request
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Send writes too. Both sides will carry them out, in the file's order
    #[arg(long)]
    writes: bool,
    /// Requests in flight [default: 32, or 1 with --writes]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    concurrency: Option<u16>,
    /// How long each side has for an answer
    #[arg(long, default_value = "10s", value_parser = |text: &str| graff_api::units::Duration::try_from(text.to_owned()))]
    timeout: graff_api::units::Duration,
    /// PEM certificates to trust in place of the public roots
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Junit,
}

fn header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("expected NAME: VALUE")?;
    let name = http::HeaderName::try_from(name.trim()).map_err(|error| error.to_string())?;
    http::HeaderValue::try_from(value.trim()).map_err(|error| error.to_string())?;
    Ok((name.to_string(), value.trim().to_owned()))
}

pub async fn check(args: Args) -> anyhow::Result<ExitCode> {
    let bytes = validate::read_bytes(&args.requests, requests::MAX_FILE)?;
    // One damaged line of a log must not cost the others.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let Requests { entries, spec } = requests::parse(&args.requests, &text)?;
    let checker = checker(&args, spec)?;
    let report = run(&args, &checker, entries).await;
    // The verdict stands whether or not anyone reads the report.
    let _reader_left = print(&match args.output {
        Output::Text => report.text(),
        Output::Json => report.json(),
        Output::Junit => report.junit(),
    });
    match report.verdict() {
        Verdict::Equal => Ok(ExitCode::SUCCESS),
        Verdict::Different => Ok(ExitCode::FAILURE),
        Verdict::CouldNotCheck(why) => Err(BadInput(format!("could not check: {why}")).into()),
    }
}

fn checker(args: &Args, spec: Option<GraffSwitchSpec>) -> Result<Checker, BadInput> {
    let spec = match (&args.rules, spec) {
        (Some(path), _) => requests::one_switch(path, &validate::read(path)?)?,
        (None, Some(spec)) => spec,
        (None, None) => {
            decode(&serde_json::json!({"candidate": {}}), "").expect("all else has a default")
        }
    };
    let ca_bundle = args.ca_bundle.as_deref().map(validate::read).transpose()?;
    let side = |url: &String| Upstream { ca_bundle: ca_bundle.clone(), ..Upstream::new(url) };
    let mut config = graff_controller::switch::first_config(&spec);
    (config.legacy, config.candidate) = (Some(side(&args.legacy)), side(&args.candidate));
    config.rules.ignore.extend_from_slice(&args.ignore);
    config.rules.unordered.extend_from_slice(&args.unordered);
    config.rules.ignore_headers.extend_from_slice(&args.ignore_header);
    // The file's own rules have passed already, so what is wrong here is an option.
    Checker::new(&config, args.timeout.0.unsigned_abs()).map_err(|invalid| {
        let options = [
            ("caBundle", "--ca-bundle"),
            ("legacy", "--legacy"),
            ("candidate", "--candidate"),
            ("Headers", "--ignore-header"),
            ("unordered", "--unordered"),
        ];
        let option = options
            .into_iter()
            .find(|(field, _)| invalid.field.contains(field))
            .map_or("--ignore", |(_, option)| option);
        BadInput(format!("{option}: {}", invalid.cause))
    })
}

async fn run(args: &Args, checker: &Checker, entries: Entries<'_>) -> Report {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left, {msg}")
        .expect("the template is valid");
    let progress = ProgressBar::new(entries.count as u64).with_style(style);
    let check = async |Entry { place, request }: Entry| {
        let checked = async {
            let mut probe = request?;
            probe.headers.extend(args.header.iter().cloned());
            let path = probe.path.clone();
            Ok::<_, String>((
                path,
                checker.check(probe, args.writes).await.map_err(|error| error.to_string())?,
            ))
        };
        (checked.await, place)
    };
    let at_once = args.concurrency.unwrap_or(if args.writes { 1 } else { 32 });
    let mut results = stream::iter(entries.each).map(check).buffer_unordered(at_once.into());
    let (mut report, mut last_told) = (Report::default(), Instant::now());
    while let Some((result, place)) = results.next().await {
        match result {
            Ok((path, checked)) => report.add(&place, &path, checked),
            Err(why) => {
                progress
                    .suspend(|| eprintln!("graff: {}: {place}: {why}", args.requests.display()));
                report.add_unreadable(&place, &why);
            }
        }
        progress.inc(1);
        if last_told.elapsed() >= Duration::from_secs(if progress.is_hidden() { 5 } else { 1 }) {
            last_told = Instant::now();
            progress.set_message(format!("{} mismatched", report.counts.mismatched));
            if progress.is_hidden() {
                eprintln!(
                    "{} of {} done, {}",
                    progress.position(),
                    progress.length().unwrap_or(0),
                    progress.message()
                );
            }
        }
        if report.is_hopeless() {
            break;
        }
    }
    progress.finish_and_clear();
    report
}
