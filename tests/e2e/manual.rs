//! The manual and the examples say what the product takes and reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Output;

use graff_api::yaml;
use graff_tests::local::{graff, resource};
use graff_tests::{merged, repository};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// All files below `folder` that end in `extension`.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|it| if it.is_dir() { files(&it, extension) } else { vec![it] });
    found.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A fenced block, without its indentation.
struct Block {
    line: usize,
    language: String,
    text: String,
}

struct Page {
    path: PathBuf,
    /// The lines outside blocks.
    prose: Vec<String>,
    blocks: Vec<Block>,
}

impl Page {
    fn all() -> Vec<Self> {
        let top = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(repository);
        files(&repository("docs"), "md").into_iter().chain(top).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let (text, mut prose, mut blocks) = (read(&path), Vec::new(), Vec::new());
        let mut lines = (1..).zip(text.lines());
        while let Some((line, content)) = lines.next() {
            match content.split_once("```").filter(|(indent, _)| indent.trim().is_empty()) {
                None => prose.push(content.to_owned()),
                Some((indent, language)) => {
                    let body = lines.by_ref().map(|(_, it)| it.strip_prefix(indent).unwrap_or(it));
                    let text =
                        body.take_while(|it| *it != "```").flat_map(|it| [it, "\n"]).collect();
                    blocks.push(Block { line, language: language.to_owned(), text });
                }
            }
        }
        Self { path, prose, blocks }
    }

    /// As GitHub makes them of the headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.iter().filter(|line| line.starts_with('#')).map(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
        })
    }

    fn relative_links(&self) -> impl Iterator<Item = &str> {
        let targets = self.prose.iter().flat_map(|line| line.split("](").skip(1));
        targets.filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
    }
}

/// Resources that a part of a spec may complete.
fn hosts() -> [Value; 6] {
    let secret = json!({"secretKeyRef": {"name": "a", "key": "a"}});
    let side = json!({"service": {"name": "other"}});
    let sync = json!({"source": secret, "target": secret});
    let artifact = json!({"url": "https://a.test/a", "digest": format!("sha256:{:064}", 0)});
    [
        ("GraffSwitch", json!({"legacy": side, "candidate": side})),
        ("GraffSwitch", json!({"legacy": side, "candidate": side, "sync": sync})),
        ("BundleRelease", json!({})),
        ("BundleRelease", json!({"app": "a", "artifact": artifact, "package": {}})),
        ("BundleServer", json!({})),
        ("CommentCluster", json!({"auth": {"signedTokens": secret}})),
    ]
    .map(|(kind, spec)| resource(kind, "example", spec))
}

/// A top-level key of each example that configures another program: Tempo and Grafana. Those need only parse.
const FOREIGN: [&str; 2] = ["distributor", "datasources"];

fn outcome(passed: bool, output: &Output) -> Result<(), String> {
    if passed { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

fn saved(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// Whether `graff validate` takes any of `files`. It prints a line for each that it does.
async fn validate_any(files: &[NamedTempFile]) -> Result<(), String> {
    let paths = files.iter().map(|file| file.path().to_str().unwrap());
    let output = graff(&["validate"].into_iter().chain(paths).collect::<Vec<_>>()).await;
    outcome(!output.stdout.is_empty(), &output)
}

/// Renders the chart with `options`, which a shell splits.
async fn render(options: &str) -> Result<(), String> {
    let helm = "tests/lab/tool kubernetes-helm helm template charts/graff --set image.repository=a";
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-c", &format!("{helm} {options}")]).current_dir(repository(""));
    let output = bash.output().await.unwrap();
    outcome(output.status.success(), &output)
}

/// An example is whole objects, or a part of a resource from `spec` down, or else chart values.
async fn check(example: &str) -> Result<(), String> {
    let file = saved(example);
    match &yaml::documents(example).map_err(|error| error.to_string())?[..] {
        [config] if FOREIGN.iter().any(|key| config.get(key).is_some()) => Ok(()),
        [part] if part.get("apiVersion").is_none() && part.get("spec").is_some() => {
            validate_any(&hosts().map(|host| saved(&merged(host, part.clone()).to_string()))).await
        }
        [values] if values.get("apiVersion").is_none() => {
            render(&format!("--values '{}'", file.path().display())).await
        }
        _ => validate_any(&[file]).await,
    }
}

#[tokio::test]
async fn every_yaml_example_is_valid() {
    let whole = files(&repository("examples"), "yaml").into_iter();
    let mut examples: Vec<_> = whole.map(|it| (it.display().to_string(), read(&it))).collect();
    for Page { path, blocks, .. } in Page::all() {
        let blocks = blocks.into_iter().filter(|it| ["yaml", "yml"].contains(&&*it.language));
        examples.extend(blocks.map(|it| (format!("{}:{}", path.display(), it.line), it.text)));
    }
    assert!(examples.len() > 25, "only {} examples were found", examples.len());
    let mut wrong = String::new();
    for (place, text) in examples {
        if let Err(cause) = check(&text).await {
            wrong += &format!("{place}:\n{cause}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[tokio::test]
async fn a_wrong_yaml_example_of_each_form_is_refused() {
    let whole = resource("BundleServer", "a", json!({"replica": 2})).to_string();
    for (example, cause) in [
        (&*whole, "spec.replica"),
        ("spec: {compare: {ignore: [price]}}", "spec.compare.ignore[0]"),
        ("spec: {backup: {keep: 3}}", "spec.backup.schedule"),
        ("pods: {bakeTime: soon}", "bakeTime"),
        ("expose: {host: a.test}", "expose"),
        ("spec: [", "line"),
    ] {
        let refusal = check(example).await.expect_err(example);
        assert!(refusal.contains(cause), "{example}: {refusal}");
    }
}

#[tokio::test]
async fn the_chart_takes_the_values_of_every_helm_command() {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    let scripts: String = blocks.filter(|it| it.language == "sh").map(|it| it.text).collect();
    let scripts = scripts.replace("\\\n", "");
    let commands = scripts.lines().filter(|line| line.starts_with("helm "));
    let all: Vec<_> = commands.filter_map(|line| Some(&line[line.find("--set")?..])).collect();
    assert!(!all.is_empty());
    for options in all {
        assert_eq!(render(options).await, Ok(()), "{options}");
    }
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in Page::all() {
        for link in page.relative_links() {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let resolves = path.exists()
                && (anchor.is_empty() || Page::read(path).anchors().any(|it| it == anchor));
            count += 1;
            broken.extend((!resolves).then(|| format!("{}: {link}", page.path.display())));
        }
    }
    assert!(count > 100 && broken.is_empty(), "of {count} links, these are broken: {broken:#?}");
}

fn is_reason(word: &&str) -> bool {
    word.starts_with(|it: char| it.is_ascii_uppercase())
        && word.chars().all(|it| it.is_ascii_alphabetic())
}

/// The variants of the enums whose names are reasons.
fn reasons_in_enums() -> BTreeSet<String> {
    let mut reasons = BTreeSet::new();
    for (path, name) in [
        ("operator/rollout/src/verdict.rs", "Reason"),
        ("services/bundles/src/origin/protocol.rs", "StallReason"),
        ("services/comments/src/readiness.rs", "Obstacle"),
        ("services/sync/src/fault.rs", "Reason"),
    ] {
        let source = read(&repository(path));
        let (_, body) = source.split_once(&format!("pub enum {name} {{")).expect(path);
        let lines = body.lines().take_while(|line| *line != "}");
        let variants =
            lines.filter_map(|it| it.strip_prefix("    ")?.split([',', '(', ' ']).next());
        reasons.extend(variants.filter(is_reason).map(str::to_owned));
    }
    // The sync worker starts anew on it, and never reports it.
    reasons.remove("Outdated");
    reasons
}

/// The one-word strings, written out or as constants, in the statements that make a condition or an Event.
fn reasons_in_strings() -> BTreeSet<String> {
    let paths = ["operator/controller/src", "operator/cli/src"].map(repository);
    let source: String = paths.iter().flat_map(|it| files(it, "rs")).map(|it| read(&it)).collect();
    let makers = [
        "Health::new(",
        "Health::stalled(",
        "Health::reconciling(",
        "Self::new(Level::",
        "Event::normal(",
        "Event::warning(",
        "let reason =",
    ];
    let uses = makers.iter().flat_map(|maker| source.split(maker).skip(1));
    let statements: Vec<_> =
        uses.filter_map(|it| it.split(";\n").next()?.split("\n\n").next()).collect();
    let constants = source.lines().filter_map(|line| {
        let (name, value) = line.split_once("const ")?.1.split_once(": &str = ")?;
        statements.iter().any(|it| it.contains(name)).then_some(value)
    });
    let strings = statements.iter().copied().chain(constants).flat_map(|it| it.split('"'));
    strings.filter(is_reason).map(str::to_owned).collect()
}

#[test]
fn troubleshooting_has_every_reason_and_no_other() {
    let page = Page::read(repository("docs/troubleshooting.md"));
    let first_cells = page.prose.iter().filter_map(|it| it.strip_prefix("| `")?.split('|').next());
    let listed: BTreeSet<_> =
        first_cells.flat_map(|it| it.split('`')).filter(is_reason).map(str::to_owned).collect();
    let reported = &reasons_in_enums() | &reasons_in_strings();
    let (missing, stale) = (&reported - &listed, &listed - &reported);
    assert!(
        missing.is_empty() && stale.is_empty(),
        "missing: {missing:?}; not reported: {stale:?}"
    );
}
