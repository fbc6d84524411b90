//! Graff's own archive: JSON lines in gzip, from a header to a count. Each record comes after those that it names.

mod apply;
pub(crate) mod backup;
pub(crate) mod export;
pub(crate) mod personal;

use std::io::{self, BufRead, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::import::Unreadable;
use crate::store::{
    AuditEntry, Comment, Device, Discussion, Follow, Mailbox, Memo, Notification, Report, Review,
    User,
};

/// Rises only when an older version would misread an archive. New fields need defaults, not this.
pub const FORMAT: u32 = 1;
/// Far above the longest record.
const MAX_LINE: u64 = 4 << 20;
/// A chunk ends at so many lines, or bytes.
const CHUNK: (usize, usize) = (2048, 2 << 20);
/// One grows past that only with a comment's reports.
const MAX_CHUNK: usize = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    GraffComments {
        format: u32,
    },
    Memo(Memo),
    User(User),
    /// The author of the next comment of another system's export. They become a user only if that is new.
    Guest(User),
    Discussion(Discussion),
    Comment(Comment),
    Follow(Follow),
    Mailbox(Mailbox),
    Notification(Notification),
    Device(Device),
    Review(Review),
    Report(Report),
    AuditEntry(AuditEntry),
    End {
        records: u64,
    },
}

impl Line {
    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("a record has string keys");
        out.push(b'\n');
    }
}

pub(crate) fn gzip(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory can be written")
}

/// Gathers lines into the chunks of an import.
pub struct Chunks<F> {
    take: F,
    text: Vec<u8>,
    lines: usize,
}

impl<F: FnMut(Vec<u8>) -> io::Result<()>> Chunks<F> {
    pub fn new(take: F) -> Self {
        Self { take, text: Vec::new(), lines: 0 }
    }

    /// A comment stays in one chunk with its guest before it, and its review and reports after it.
    pub fn push(&mut self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        let mut lines = lines.into_iter().peekable();
        let is_full = self.lines >= CHUNK.0 || self.text.len() >= CHUNK.1;
        if is_full && !matches!(lines.peek(), Some(Line::Review(_) | Line::Report(_))) {
            self.flush()?;
        }
        lines.for_each(|line| line.write(&mut self.text));
        self.lines += 1;
        if self.text.len() > MAX_CHUNK {
            return Err(io::Error::other(format!(
                "a comment's reports have over {} MiB",
                MAX_CHUNK >> 20
            )));
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.lines) == 0 {
            Ok(())
        } else {
            (self.take)(gzip(&std::mem::take(&mut self.text), 1))
        }
    }
}

/// Hands each record of an unpacked archive to `take`. It fails at the end if any is missing.
pub fn read(
    mut input: impl BufRead,
    mut take: impl FnMut(Line) -> io::Result<()>,
) -> Result<(), Unreadable> {
    let (mut text, mut records, mut has_begun, mut has_ended) = (Vec::new(), 0, false, false);
    for number in 1.. {
        let wrong =
            |cause: &dyn ToString| Unreadable::At { line: number, cause: cause.to_string() };
        text.clear();
        let mut line = input.by_ref().take(MAX_LINE + 1);
        match line.read_until(b'\n', &mut text).map_err(|error| wrong(&error))? {
            0 if has_ended => break,
            0 => return Err(wrong(&"the archive is cut short: its last line is missing")),
            size if has_begun && size as u64 > MAX_LINE => {
                return Err(wrong(&format!("a record has over {} MiB", MAX_LINE >> 20)));
            }
            _ => {}
        }
        let record = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        if record.is_empty() {
            continue;
        }
        match serde_json::from_slice(record) {
            Ok(Line::GraffComments { format: ..=FORMAT }) if !has_begun => has_begun = true,
            Ok(Line::GraffComments { format }) if !has_begun => {
                return Err(wrong(&format!(
                    "the archive has format {format} and this version reads up to {FORMAT}; upgrade Graff"
                )));
            }
            _ if !has_begun => return Err(Unreadable::Kind),
            Err(error) if error.is_eof() => {
                return Err(wrong(&"the archive is cut short within a record"));
            }
            Err(error) => return Err(wrong(&error)),
            Ok(line) if has_ended || matches!(line, Line::GraffComments { .. }) => {
                return Err(wrong(&"another archive begins; import each by itself"));
            }
            Ok(Line::End { records: all }) if all == records => has_ended = true,
            Ok(Line::End { records: all }) => {
                return Err(wrong(&format!(
                    "the archive should have {all} records, and has {records}"
                )));
            }
            Ok(line) => {
                records += 1;
                take(line)?;
            }
        }
    }
    Ok(())
}
