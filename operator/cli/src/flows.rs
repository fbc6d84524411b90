//! `graff flows`: what a site's services told each other.

use graff_comments::admin::{DEAD_LETTERS, FLOW, FLOWS, FlowSummary, Letter, RETRY};
use graff_messaging::flow_log::Flow;
use serde::Serialize;

use crate::comments::{admin_port, find};
use crate::kind::Name;
use crate::print;
use crate::status::Output;
use crate::table::{aligned, printable};
use crate::target::TargetArgs;

#[derive(clap::Args)]
pub struct Site {
    /// A CommentCluster
    name: Name,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the latest flows
    List {
        #[command(flatten)]
        site: Site,
        /// Only those about this: the id of a comment, discussion, user, import or saga, or one of those words
        about: Option<String>,
    },
    /// Show a flow's messages as a tree
    Show {
        #[command(flatten)]
        site: Site,
        /// Of a flow, or of a saga in it
        id: String,
    },
    /// List the messages that have used up their attempts
    Dead {
        #[command(flatten)]
        site: Site,
    },
    /// Give dead letters all their attempts again
    Retry {
        #[command(flatten)]
        site: Site,
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

fn show<T: Serialize, const N: usize>(
    output: Output,
    items: &[T],
    heading: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> anyhow::Result<()> {
    let rows = std::iter::once(heading.map(String::from)).chain(items.iter().map(row));
    print(&match output {
        Output::Json => format!("{:#}\n", serde_json::json!({"items": items})),
        Output::Text if items.is_empty() => "None.\n".into(),
        Output::Text => aligned("", &rows.collect::<Vec<_>>()),
    })
}

pub async fn run(command: Command, target: TargetArgs) -> anyhow::Result<()> {
    let (Command::List { site, .. }
    | Command::Show { site, .. }
    | Command::Dead { site }
    | Command::Retry { site, .. }) = &command;
    let (target, output) = (target.open().await?, site.output);
    let mut connection =
        admin_port(&target, &find(&target, site.name.clone()).await?).await?.connect().await?;
    match command {
        Command::List { about, .. } => {
            let flows: Vec<FlowSummary> = connection.call(FLOWS, &about).await?;
            show(output, &flows, ["FLOW", "BEGAN", "NAME", "ABOUT", "MESSAGES", "NOTICE"], |it| {
                let began = it.began.map(|time| format!("{time:.0}")).unwrap_or_default();
                [
                    it.id.clone(),
                    began,
                    it.name.clone(),
                    it.about.clone(),
                    it.messages.to_string(),
                    it.notice.clone().unwrap_or_default(),
                ]
            })
        }
        Command::Show { id, .. } => match (output, Flow(connection.call(FLOW, &id).await?)) {
            (Output::Json, flow) => show(
                output,
                &flow.0.iter().map(|it| it.attributes()).collect::<Vec<_>>(),
                [],
                |_| [],
            ),
            (Output::Text, flow) => print(
                &flow.to_string().lines().map(|line| printable(line) + "\n").collect::<String>(),
            ),
        },
        Command::Dead { .. } => {
            let letters: Vec<Letter> = connection.call(DEAD_LETTERS, &()).await?;
            show(output, &letters, ["ID", "SINCE", "SERVICE", "FLOW", "REASON"], |it| {
                [
                    it.id.clone(),
                    format!("{:.0}", it.since),
                    it.service.clone(),
                    it.flow.clone().unwrap_or_default(),
                    it.reason.clone(),
                ]
            })
        }
        Command::Retry { ids, .. } => {
            for id in ids {
                connection.call::<()>(RETRY, &id).await?;
                print(&format!("{id}: will be tried again\n"))?;
            }
            Ok(())
        }
    }
}
