//! `graff validate`, and the reading of manifest files for every command.

use std::io::Read;
use std::path::{Path, PathBuf};

use graff_api::manifest::{self, Content};
use graff_controller::{bundles, comments};

use crate::{BadInput, print};

/// Far above what the API server takes for one object.
pub const MAX_FILE: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// YAML files; - is standard input. Objects that aren't Graff's are passed over
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn validate(args: &Args) -> anyhow::Result<()> {
    let mut errors = Vec::new();
    for path in &args.files {
        match read(path).and_then(|text| parse(path, &text, |_| Ok(()))) {
            Ok(objects) => {
                let ours = objects
                    .into_iter()
                    .filter(|(_, content)| !matches!(content, Content::Foreign(_)));
                let names: Vec<_> = ours.map(|(title, _)| title).collect();
                let summary = if names.is_empty() {
                    "no Graff resource".into()
                } else {
                    format!("valid: {}", names.join(", "))
                };
                print(&format!("{}: {summary}\n", path.display()))?;
            }
            Err(BadInput(error)) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(BadInput(errors.join("\n")).into()) }
}

pub fn read(path: &Path) -> Result<String, BadInput> {
    read_text(path, MAX_FILE)
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell's `>` writes it.
pub fn read_text(path: &Path, limit: u64) -> Result<String, BadInput> {
    match encoding_rs::UTF_8.decode(&read_bytes(path, limit)?) {
        (text, _, false) => Ok(text.into()),
        (text, _, true) => {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let line = before.split('\n').count();
            Err(BadInput(format!("{}: line {line}: not UTF-8 text", path.display())))
        }
    }
}

/// `-` is standard input.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, BadInput> {
    let read = || {
        let (source, size): (Box<dyn Read>, _) = if path == "-" {
            (Box::new(std::io::stdin()), 0)
        } else {
            (Box::new(std::fs::File::open(path)?), path.metadata()?.len())
        };
        let too_large = || std::io::Error::other(format!("larger than {} MiB", limit >> 20));
        if size > limit {
            return Err(too_large());
        }
        let (mut source, mut bytes) = (source.take(limit), Vec::with_capacity(size as usize));
        let is_full = source.read_to_end(&mut bytes)? as u64 == limit;
        if is_full && source.into_inner().read(&mut [0])? > 0 {
            Err(too_large())
        } else {
            Ok(bytes)
        }
    };
    read().map_err(|error| BadInput(format!("{}: {error}", path.display())))
}

/// The objects in `text` with their titles, or a line for each thing wrong. `admit` may refuse what is otherwise valid.
pub fn parse(
    path: &Path,
    text: &str,
    admit: impl Fn(&Content) -> Result<(), String>,
) -> Result<Vec<(String, Content)>, BadInput> {
    let file = path.display();
    let documents = manifest::read(text).map_err(|error| BadInput(format!("{file}: {error}")))?;
    let (mut objects, mut errors) = (Vec::new(), Vec::new());
    for document in documents {
        let mut wrong = |cause: String| errors.push(format!("{file}: {}: {cause}", document.title));
        match document.content {
            Err(fields) => fields.iter().for_each(|field| wrong(field.to_string())),
            Ok(content) => match admit(&content).and_then(|()| check(&content)) {
                Err(cause) => wrong(cause),
                Ok(()) => objects.push((document.title, content)),
            },
        }
    }
    if errors.is_empty() { Ok(objects) } else { Err(BadInput(errors.join("\n"))) }
}

/// What the operator checks beyond the schema.
fn check(content: &Content) -> Result<(), String> {
    match content {
        Content::Switch(switch) => {
            graff_controller::switch::validate(&switch.spec).map_err(|error| error.to_string())
        }
        Content::BundleRelease(release) => {
            bundles::validate(&release.spec).map_err(|health| health.message)
        }
        Content::BundleServer(server) => {
            bundles::settings(&server.spec, "", "").map(drop).map_err(|health| health.message)
        }
        Content::Comments(site) => {
            comments::Wanted::of(&site.spec, "", "").map(drop).map_err(|health| health.message)
        }
        Content::Foreign(_) => Ok(()),
    }
}
