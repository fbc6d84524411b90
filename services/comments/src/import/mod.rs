//! Reads an export of Disqus, WordPress or Graff into the chunks of an import.

mod authors;
mod disqus;
pub mod html;
mod stage;
mod wordpress;
mod xml;

use std::io::{self, BufRead, BufReader, Read};

pub use authors::Authors;
use flate2::bufread::MultiGzDecoder;

use self::stage::Stage;
use crate::archive::{self, Chunks};

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("line 1: it is no export of Disqus, WordPress or Graff")]
    Kind,
    #[error("line {line}: {cause}")]
    At { line: u64, cause: String },
    #[error(
        "no author is in the first column of --authors. Guests' addresses count only with --trust-guests"
    )]
    NoMatch,
    #[error("cannot use the temporary folder")]
    Scratch(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Is told of each record that is left out or changed, by its id in the export.
pub type Remark<'a> = &'a mut dyn FnMut(String);

pub enum Export {
    Graff(Box<dyn BufRead + Send>),
    /// Read to its end, since a reply may come before its parent.
    Foreign(Stage),
}

impl Export {
    /// `input` may be in gzip.
    pub fn open(input: impl Read + Send + 'static, remark: Remark<'_>) -> Result<Self, Unreadable> {
        let mut input: Box<dyn BufRead + Send> = Box::new(BufReader::with_capacity(1 << 16, input));
        if input.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            input = Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(input)));
        }
        let start = input.fill_buf()?;
        match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start() {
            [b'{', ..] => Ok(Self::Graff(input)),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Err(Unreadable::At { line: 1, cause: "it is in UTF-16; save it in UTF-8".into() })
            }
            [b'<', ..] => {
                let (mut xml, mut stage) = (xml::Xml::new(input), Stage::new()?);
                match &*xml.root()? {
                    "disqus" => disqus::read(&mut xml, &mut stage, remark)?,
                    "rss" => wordpress::read(&mut xml, &mut stage, remark)?,
                    _ => return Err(Unreadable::Kind),
                }
                xml.finish().map(|()| Self::Foreign(stage))
            }
            _ => Err(Unreadable::Kind),
        }
    }

    /// Hands `take` each chunk in its order. `salt` is the site's.
    pub fn send(
        self,
        authors: &Authors,
        salt: &str,
        remark: Remark<'_>,
        take: impl FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<(), Unreadable> {
        let mut chunks = Chunks::new(take);
        match self {
            Self::Graff(input) => archive::read(input, |line| chunks.push([line]))?,
            Self::Foreign(stage) => {
                stage.send(&|author| authors.user(author, salt), remark, &mut chunks)?;
                // A second run could not mend that.
                if authors.is_in_vain() {
                    return Err(Unreadable::NoMatch);
                }
            }
        }
        Ok(chunks.flush()?)
    }
}
