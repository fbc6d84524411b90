//! `graff comments import`: reads an export here, and has the site apply it.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use graff_api::comments::CommentCluster;
use graff_comments::admin::{Begun, IMPORTS, Word};
use graff_comments::import::{Authors, Export, Unreadable};
use graff_comments::store::{Import, Stage};
use graff_runtime::admin::Connection;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use super::{admin_port, find};
use crate::kind::Name;
use crate::table::printable;
use crate::target::Target;
use crate::{BadInput, print, validate};

/// For a pod that restarts, or a store that fails over.
const OUTAGE: Duration = Duration::from_mins(2);
const MAX_AUTHORS: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    name: Name,
    /// XML or Graff's archive, plain or in gzip; - is standard input
    file: PathBuf,
    /// A CSV file whose rows give an author's account or e-mail address, and the id of that user on the site
    #[arg(long, value_name = "FILE")]
    authors: Option<PathBuf>,
    /// Match the e-mail addresses of guests too, which nobody has verified
    #[arg(long, requires = "authors")]
    trust_guests: bool,
}

/// Calls to the site, all of which are harmless to repeat.
struct Line<'a> {
    target: &'a Target,
    site: CommentCluster,
    connection: Option<Connection>,
}

impl Line<'_> {
    async fn call<T: serde::de::DeserializeOwned>(
        &mut self,
        path: &str,
        body: &[u8],
        patience: Duration,
    ) -> anyhow::Result<T> {
        let began = Instant::now();
        loop {
            let call = async {
                let mut connection = match self.connection.take() {
                    Some(connection) => connection,
                    None => admin_port(self.target, &self.site).await?.connect().await?,
                };
                let answer = connection.call_with(path, body.into()).await?;
                self.connection = Some(connection);
                anyhow::Ok(answer)
            };
            match tokio::time::timeout(Duration::from_secs(30), call)
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Err(_) if began.elapsed() < patience => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                outcome => return outcome,
            }
        }
    }
}

fn bar(words: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:40} {percent}%, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(length)
        .with_style(style)
        .with_prefix(words.to_owned())
        .with_finish(indicatif::ProgressFinish::AndClear)
}

pub async fn run(
    Args { name, file, authors, trust_guests }: Args,
    target: &Target,
) -> anyhow::Result<()> {
    let bad = |file: &PathBuf, error: &dyn std::error::Error| {
        BadInput(format!("{}: {}", file.display(), graff_runtime::causes(error)))
    };
    let mut authors = match authors {
        None => Authors::default(),
        Some(file) => Authors::parse(&validate::read_text(&file, MAX_AUTHORS)?)
            .map_err(|error| bad(&file, &error))?,
    };
    authors.trusts_guests = trust_guests;
    let mut line = Line { site: find(target, name).await?, target, connection: None };
    let (input, size): (Box<dyn Read + Send>, _) = match file == *"-" {
        true => (Box::new(io::stdin()), 0),
        false => std::fs::File::open(&file)
            .and_then(|it| Ok((it.metadata()?.len(), it)))
            .map(|(size, it)| (Box::new(it) as _, size))
            .map_err(|error| bad(&file, &error))?,
    };
    let reading = bar("Reading", size);
    let (input, shown) = (reading.wrap_read(input), reading.clone());
    let mut remark =
        move |remark: String| shown.suspend(|| eprintln!("graff: {}", printable(&remark)));
    let export = Export::open(input, &mut remark).map_err(|error| bad(&file, &error))?;

    let Begun { id, salt } = line.call(IMPORTS, b"", Duration::ZERO).await?;
    let (path, (chunks, mut inbox)) = (format!("{IMPORTS}/{id}"), mpsc::channel(2));
    let reader = tokio::task::spawn_blocking(move || {
        export.send(&authors, &salt, &mut remark, |it| {
            chunks.blocking_send(it).map_err(io::Error::other)
        })
    });
    let send = async {
        for number in 0_u64.. {
            let Some(chunk) = inbox.recv().await else { break };
            reading.set_prefix(format!("Sending part {}", number + 1));
            line.call::<()>(&format!("{path}/{number}"), &chunk, OUTAGE).await?;
        }
        anyhow::Ok(reader.await?.map_err(|error: Unreadable| bad(&file, &error))?)
    };
    let sent = send.await;
    drop(inbox);
    reading.finish_and_clear();
    if let Err(error) = sent {
        let _it_times_out = line
            .call::<Import>(
                &path,
                &serde_json::to_vec(&Word::Abort(format!("{error:#}")))?,
                Duration::ZERO,
            )
            .await;
        return Err(error);
    }
    apply(&mut line, &path).await
}

async fn apply(line: &mut Line<'_>, path: &str) -> anyhow::Result<()> {
    let mut import: Import = line.call(path, &serde_json::to_vec(&Word::Apply)?, OUTAGE).await?;
    let (applying, began) = (bar("Importing", import.chunks.unsigned_abs()), Instant::now());
    while !matches!(import.stage, Stage::Done | Stage::Undone) {
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        )
        .await;
        import = line
            .call(path, &serde_json::to_vec(&Word::Ask)?, OUTAGE)
            .await
            .context("the import goes on in the site, which can't be asked")?;
        applying.set_position(import.applied.unsigned_abs());
    }
    drop(applying);
    if import.stage == Stage::Undone {
        bail!("the import failed, and was undone: {}", printable(&import.cause));
    }
    let [added, known] = [import.added, import.known].map(|count| HumanCount(count.unsigned_abs()));
    print(&format!("Comments: {added} added, {known} there already.\n"))
}
