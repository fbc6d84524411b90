//! What a check found, by endpoint, as text, JSON or JUnit.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use graff_switch::check::{Checked, Outcome};
use graff_switch::redact;
use serde::Serialize;

use crate::diff::render::{HEADING, Width, side_by_side};
use crate::table::printable;

const MOST_UNREADABLE: usize = 1000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    /// Includes `mismatched`.
    pub compared: u64,
    pub mismatched: u64,
    pub skipped: u64,
    /// Legacy gave no answer.
    pub unchecked: u64,
    /// Answers of the candidate that were different, or equal and no refusal or failure.
    #[serde(skip)]
    telling: u64,
}

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub counts: Counts,
    /// The first few.
    unreadable: Vec<String>,
    #[serde(skip)]
    all_unreadable: u64,
    endpoints: BTreeMap<String, Endpoint>,
}

#[derive(Default, Serialize)]
struct Endpoint {
    #[serde(flatten)]
    counts: Counts,
    differences: BTreeMap<String, Finding>,
    /// Why requests were not compared, and how many.
    notes: BTreeMap<String, u64>,
}

/// With its first example.
#[derive(Serialize)]
struct Finding {
    count: u64,
    request: String,
    legacy: Option<String>,
    candidate: Option<String>,
}

pub enum Verdict {
    Equal,
    Different,
    CouldNotCheck(String),
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.compared += other.compared;
        self.mismatched += other.mismatched;
        self.skipped += other.skipped;
        self.unchecked += other.unchecked;
        self.telling += other.telling;
    }
}

impl Report {
    /// A pipeline's log is widely read, so credentials are taken out of `path` and of values.
    pub fn add(&mut self, place: &str, path: &str, checked: Checked) {
        let Endpoint { counts: total, differences, notes } =
            self.endpoints.entry(checked.endpoint).or_default();
        let mut differs = |field: &str, legacy: Option<&str>, candidate: Option<&str>| {
            let shown = |value: Option<&str>| value.map(|value| redact::value(field, value));
            let first = || Finding {
                count: 0,
                request: format!("{place}: {}", redact::text(path)),
                legacy: shown(legacy),
                candidate: shown(candidate),
            };
            differences.entry(field.to_owned()).or_insert_with(first).count += 1;
        };
        let mut note = |why: String| *notes.entry(why).or_default() += 1;
        let none = Counts::default();
        let counts = match checked.outcome {
            Outcome::Equal { telling } => Counts { compared: 1, telling: telling.into(), ..none },
            Outcome::Different(found) => {
                found.iter().filter(|one| one.counts).for_each(|one| {
                    differs(&one.path, one.legacy.as_deref(), one.candidate.as_deref())
                });
                Counts { compared: 1, mismatched: 1, telling: 1, ..none }
            }
            Outcome::Unanswered(why) => {
                differs("unreachable", Some("an answer"), Some(&why));
                Counts { compared: 1, mismatched: 1, ..none }
            }
            Outcome::Skipped(why) => {
                note(format!("skipped: {}", why.name()));
                Counts { skipped: 1, ..none }
            }
            Outcome::Unchecked(why) => {
                note(why);
                Counts { unchecked: 1, ..none }
            }
        };
        *total += counts;
        self.counts += counts;
    }

    pub fn add_unreadable(&mut self, place: &str, why: &str) {
        self.all_unreadable += 1;
        if self.unreadable.len() < MOST_UNREADABLE {
            self.unreadable.push(format!("{place}: {why}"));
        }
    }

    pub fn verdict(&self) -> Verdict {
        let Counts { compared, mismatched, skipped, unchecked, telling } = self.counts;
        Verdict::CouldNotCheck(match (telling, mismatched, unchecked) {
            (1.., 1.., _) => return Verdict::Different,
            (1.., 0, 0) => return Verdict::Equal,
            (_, _, 1..) => format!("legacy gave no answer to {unchecked} requests"),
            (0, 1.., _) => "the candidate served no request".into(),
            _ if compared > 0 => {
                "both sides refused or failed every request, which proves nothing".into()
            }
            _ if skipped > 0 => {
                "every request was skipped; writes are sent only with --writes".into()
            }
            _ if !self.unreadable.is_empty() => {
                format!("no request could be read; the first error is at {}", self.unreadable[0])
            }
            _ => "there is no request to send".into(),
        })
    }

    /// Whether a side is plainly down, so that waiting out every further time-out would tell nothing.
    pub fn is_hopeless(&self) -> bool {
        let Counts { compared, mismatched, unchecked, telling, .. } = self.counts;
        telling == 0 && compared == mismatched && mismatched + unchecked >= 100
    }

    fn summary(&self) -> String {
        let Counts { compared, mismatched, skipped, unchecked, .. } = self.counts;
        let verdict = match self.verdict() {
            Verdict::Equal => "Equal".into(),
            Verdict::Different => "Different".into(),
            Verdict::CouldNotCheck(why) => format!("Could not check: {why}"),
        };
        let unreadable = self.all_unreadable;
        format!(
            "{verdict}. {compared} compared, {mismatched} mismatched, {skipped} skipped, {unchecked} unchecked, {unreadable} unreadable."
        )
    }

    pub fn text(&self) -> String {
        let notable = self
            .endpoints
            .iter()
            .filter(|(_, endpoint)| !endpoint.differences.is_empty() || !endpoint.notes.is_empty());
        let endpoints = notable.map(|(name, endpoint)| {
            format!("{HEADING}{}{HEADING:#}\n{}\n", printable(name), endpoint.details())
        });
        format!("{}{}\n", endpoints.collect::<String>(), self.summary())
    }

    pub fn json(&self) -> String {
        let mut json = serde_json::json!(self);
        json["verdict"] = match self.verdict() {
            Verdict::Equal => "equal",
            Verdict::Different => "different",
            Verdict::CouldNotCheck(_) => "couldNotCheck",
        }
        .into();
        json["summary"] = self.summary().into();
        format!("{json:#}\n")
    }

    /// One test case for each endpoint, and one for a check that could not be made.
    pub fn junit(&self) -> String {
        let mut cases = Vec::new();
        for (name, endpoint) in &self.endpoints {
            let Counts { compared, mismatched, unchecked, .. } = endpoint.counts;
            let result = match (mismatched, unchecked, compared) {
                (1.., _, _) => {
                    Some(("failure", format!("{mismatched} of {compared} answers differed")))
                }
                (_, 1.., _) => Some(("error", "legacy gave no answer".into())),
                (_, _, 0) => Some(("skipped", "nothing was compared".into())),
                _ => None,
            };
            cases.push((
                name.as_str(),
                result,
                anstream::adapter::strip_str(&endpoint.details()).to_string(),
            ));
        }
        if let Verdict::CouldNotCheck(why) = self.verdict() {
            cases.push(("the check as a whole", Some(("error", why)), String::new()));
        }
        let [failures, errors, skipped] = ["failure", "error", "skipped"].map(|kind| {
            cases
                .iter()
                .filter(|(_, result, _)| result.as_ref().is_some_and(|(found, _)| *found == kind))
                .count()
        });
        let case = |(name, result, details): &(&str, Option<(&str, String)>, String)| {
            let result = result.iter().map(|(kind, message)| {
                format!(r#"<{kind} message="{}">{}</{kind}>"#, xml(message), xml(details))
            });
            format!(
                "<testcase classname=\"graff\" name=\"{}\">{}</testcase>\n",
                xml(name),
                result.collect::<String>()
            )
        };
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
             <testsuite name=\"graff check\" tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\">\n\
             {}<system-err>{}</system-err>\n</testsuite>\n</testsuites>\n",
            cases.len(),
            cases.iter().map(case).collect::<String>(),
            xml(&self.unreadable.join("\n")),
        )
    }
}

impl Endpoint {
    fn details(&self) -> String {
        let differences = self.differences.iter().map(|(field, found)| {
            let values = side_by_side(
                ["legacy", "candidate"],
                [&found.legacy, &found.candidate],
                Width::of_terminal(),
            );
            format!(
                "  {HEADING}{}{HEADING:#}  ×{}, as at {}\n{values}",
                printable(field),
                found.count,
                printable(&found.request)
            )
        });
        differences
            .chain(self.notes.iter().map(|(why, count)| format!("  {why}  ×{count}\n")))
            .collect()
    }
}

/// XML 1.0 can't hold most control characters, even escaped.
fn xml(text: &str) -> String {
    let text = text.replace(
        |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}'),
        " ",
    );
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
