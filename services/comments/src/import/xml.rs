//! An XML export, read one record at a time. An error has the line that it is on.

use std::io::{self, BufRead, Read};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::Unreadable;
use crate::time::Time;

/// Of one piece of text, or one record. A post's own body is among them, and may hold pictures.
const MAX_PIECE: usize = 32 << 20;
const MAX_DEPTH: usize = 32;
/// Further ones of an element are passed over.
const MAX_ATTRIBUTES: usize = 64;

fn too_large() -> io::Error {
    io::Error::other(format!("a record has over {} MiB", MAX_PIECE >> 20))
}

/// Counts lines, bounds a piece, and mends what is no UTF-8, so that one odd record stops no other.
struct Source<R> {
    input: R,
    text: Vec<u8>,
    read: usize,
    /// Before `text`.
    lines: u64,
    piece: usize,
}

fn lines(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}

impl<R: BufRead> BufRead for Source<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece > MAX_PIECE {
            return Err(too_large());
        } else if self.read == self.text.len() {
            (self.lines, self.read) = (self.lines + lines(&self.text), 0);
            self.text.clear();
            self.input.by_ref().take(1 << 16).read_to_end(&mut self.text)?;
            // On to the end of the last character.
            while let Some(byte @ 0x80..0xc0) =
                self.input.fill_buf()?.first().copied().filter(|_| self.text.len() < (1 << 16) + 3)
            {
                self.text.push(byte);
                self.input.consume(1);
            }
            if let std::borrow::Cow::Owned(mended) = String::from_utf8_lossy(&self.text) {
                self.text = mended.into();
            }
        }
        Ok(&self.text[self.read..])
    }

    fn consume(&mut self, amount: usize) {
        (self.read, self.piece) = (self.read + amount, self.piece + amount);
    }
}

impl<R: BufRead> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// An element's text, and the values of its attributes, by their paths: `author/name`, `thread@dsq:id`, `@dsq:id`.
#[derive(Default)]
pub struct Fields {
    all: Vec<(String, String)>,
    /// In memory. A path repeats the names above it, so this can be far more than was read.
    size: usize,
}

impl Fields {
    fn push(&mut self, path: String, text: String) {
        self.size += size_of::<(String, String)>() + path.len() + text.len();
        self.all.push((path, text));
    }

    pub fn get(&self, path: &str) -> &str {
        self.all.iter().find(|(name, _)| name == path).map_or("", |(_, text)| text.trim())
    }

    pub fn is_true(&self, path: &str) -> bool {
        self.get(path).eq_ignore_ascii_case("true") || self.get(path) == "1"
    }

    /// One without a zone is in UTC.
    pub fn time(&self, path: &str) -> Option<Time> {
        let text = self.get(path);
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let time = text
            .parse::<Timestamp>()
            .ok()
            .or_else(in_utc)
            .or_else(|| Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()));
        time.filter(|time| time.as_second() > 0).map(Into::into)
    }
}

pub struct Xml<R> {
    reader: Reader<Source<R>>,
    buffer: Vec<u8>,
    /// Those of the element that began last.
    attributes: Vec<(String, String)>,
}

enum Piece {
    Start(String),
    End,
    Text(String),
    Eof,
}

impl<R: BufRead> Xml<R> {
    pub fn new(input: R) -> Self {
        let mut reader =
            Reader::from_reader(Source { input, text: Vec::new(), read: 0, lines: 0, piece: 0 });
        (reader.config_mut().expand_empty_elements, reader.config_mut().allow_dangling_amp) =
            (true, true);
        Self { reader, buffer: Vec::new(), attributes: Vec::new() }
    }

    pub fn wrong(&self, cause: impl ToString) -> Unreadable {
        let source = self.reader.get_ref();
        Unreadable::At {
            line: 1 + source.lines + lines(&source.text[..source.read]),
            cause: cause.to_string(),
        }
    }

    fn piece(&mut self) -> Result<Piece, Unreadable> {
        let attributes = |start: &BytesStart<'_>| {
            start
                .attributes()
                .take(MAX_ATTRIBUTES)
                .flatten()
                .map(|it| (it.key.0.to_owned(), it.value.into_owned()))
                .collect()
        };
        self.buffer.clear();
        Ok(match self.reader.read_event_into(&mut self.buffer) {
            Ok(Event::Start(start)) => {
                self.attributes = attributes(&start);
                Piece::Start(start.name().0.to_owned())
            }
            Ok(Event::End(_)) => Piece::End,
            Ok(Event::Text(text)) => Piece::Text(text.xml10_content().into()),
            Ok(Event::CData(text)) => Piece::Text(text.xml10_content().into()),
            // Any other name stays as it is, for HTML may know it. No entity of the document's own is expanded.
            Ok(Event::GeneralRef(name)) => Piece::Text(
                match (name.resolve_char_ref(), quick_xml::escape::resolve_xml_entity(&name)) {
                    (Ok(Some(character)), _) => character.into(),
                    (_, Some(text)) => text.into(),
                    _ => format!("&{};", &*name),
                },
            ),
            Ok(Event::Decl(declared)) => {
                match declared.encoding().and_then(Result::ok).map(|it| it.to_ascii_lowercase()) {
                    Some(other) if !["utf-8", "utf8", "us-ascii"].contains(&&*other) => {
                        return Err(self.wrong(format!("it is in {other}; save it in UTF-8")));
                    }
                    _ => Piece::Text(String::new()),
                }
            }
            Ok(Event::Eof) => Piece::Eof,
            Ok(_) => Piece::Text(String::new()),
            Err(quick_xml::Error::Syntax(cause)) => {
                return Err(self.wrong(format!("the export is cut short or damaged: {cause}")));
            }
            Err(error) => return Err(self.wrong(error)),
        })
    }

    fn inner(&mut self) -> Result<Piece, Unreadable> {
        match self.piece()? {
            Piece::Eof => Err(self.wrong("the export is cut short: it ends within an element")),
            piece => Ok(piece),
        }
    }

    /// Enters the outermost element, and gives its name.
    pub fn root(&mut self) -> Result<String, Unreadable> {
        self.child()?.ok_or(Unreadable::Kind)
    }

    /// Whether the element that began last has an attribute of this name.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|(known, _)| known == name)
    }

    /// Enters the next element within this one and gives its name, or leaves this one.
    pub fn child(&mut self) -> Result<Option<String>, Unreadable> {
        self.reader.get_mut().piece = 0;
        loop {
            match self.inner()? {
                Piece::Start(name) => return Ok(Some(name)),
                Piece::End => return Ok(None),
                Piece::Text(_) | Piece::Eof => {}
            }
        }
    }

    /// Reads the element that has just been entered into `fields`, as `name`.
    pub fn read_into(&mut self, name: &str, fields: &mut Fields) -> Result<(), Unreadable> {
        let (mut open, mut entered) = (Vec::new(), Some(name.to_owned()));
        loop {
            if let Some(path) = entered.take() {
                for (name, value) in self.attributes.drain(..) {
                    fields.push(format!("{path}@{name}"), value);
                    if fields.size > MAX_PIECE {
                        break;
                    }
                }
                open.push(fields.all.len());
                fields.push(path, String::new());
            }
            if fields.size > MAX_PIECE {
                return Err(self.wrong(too_large()));
            }
            let Some((path, text)) = open.last().map(|place| &mut fields.all[*place]) else {
                return Ok(());
            };
            match self.inner()? {
                Piece::Start(_) if open.len() > MAX_DEPTH => {
                    return Err(self.wrong(format!("elements are nested over {MAX_DEPTH} deep")));
                }
                Piece::Start(name) => {
                    entered = Some(if path.is_empty() { name } else { format!("{path}/{name}") })
                }
                Piece::Text(more) => {
                    text.push_str(&more);
                    fields.size += more.len();
                }
                Piece::End | Piece::Eof => _ = open.pop(),
            }
        }
    }

    pub fn fields(&mut self) -> Result<Fields, Unreadable> {
        let mut fields = Fields::default();
        self.read_into("", &mut fields).map(|()| fields)
    }

    /// Reads on to the end, which also checks a gzip file's sum.
    pub fn finish(&mut self) -> Result<(), Unreadable> {
        loop {
            match self.piece()? {
                Piece::Eof => return Ok(()),
                Piece::Start(_) => {
                    return Err(self.wrong("another export begins; import each by itself"));
                }
                Piece::End | Piece::Text(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_record_cannot_fill_memory_with_its_paths() {
        let text = format!("<post><{0}>{1}</{0}></post>", "n".repeat(100_000), "<a/>".repeat(1000));
        let mut xml = Xml::new(text.as_bytes());
        xml.root().unwrap();
        assert_eq!(xml.fields().err().unwrap().to_string(), "line 1: a record has over 32 MiB");
    }
}
