//! A JSON document as a flat list of spans. Nothing is copied or converted, so numbers stay exact.

use std::borrow::Cow;

/// serde_json, which evaluates filter rules, stops here too.
pub const MAX_DEPTH: usize = 127;
/// Bounds a tape's memory at 48 MiB.
pub const MAX_VALUES: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unparsed {
    Syntax,
    /// Past [`MAX_DEPTH`] or [`MAX_VALUES`].
    Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: u32,
    end: u32,
}

/// One value. Its descendants follow it directly.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// With its quotes. Empty outside an object.
    key: Span,
    text: Span,
    /// The index after its last descendant.
    next: u32,
    pub kind: Kind,
    key_escaped: bool,
    /// Which rules select it; see [`super::Mark`].
    pub marks: u8,
    /// One more than the index of its tolerance rule, or 0.
    pub tolerance: u8,
}

pub struct Tape<'a> {
    source: &'a [u8],
    pub nodes: Vec<Node>,
}

impl<'a> Tape<'a> {
    pub fn parse(source: &'a [u8]) -> Result<Self, Unparsed> {
        u32::try_from(source.len()).map_err(|_| Unparsed::Limit)?;
        let nodes = Vec::with_capacity((source.len() / 12).min(MAX_VALUES) + 1);
        let mut parser = Parser { source, nodes };
        let end = parser.document()?;
        if parser.skip_space(end).1.is_some() {
            return Err(Unparsed::Syntax);
        }
        Ok(Self { source, nodes: parser.nodes })
    }

    fn bytes(&self, span: Span) -> &'a [u8] {
        &self.source[span.start as usize..span.end as usize]
    }

    /// The value as it was written.
    pub fn text(&self, node: usize) -> &'a [u8] {
        self.bytes(self.nodes[node].text)
    }

    /// The characters of a string value.
    pub fn string(&self, node: usize) -> Cow<'a, [u8]> {
        let quoted = self.text(node);
        unquote(quoted, quoted.contains(&b'\\'))
    }

    /// With its quotes and escapes.
    pub fn written_key(&self, node: usize) -> &'a [u8] {
        self.bytes(self.nodes[node].key)
    }

    /// The key under which an object holds this value.
    #[inline]
    pub fn key(&self, node: usize) -> Option<Cow<'a, [u8]>> {
        let node = &self.nodes[node];
        (node.key.end != 0).then(|| unquote(self.bytes(node.key), node.key_escaped))
    }

    /// The first seven bytes of [`Self::key`], and its length up to 255.
    #[inline]
    pub fn key_digest(&self, node: usize) -> u64 {
        let Node { key, key_escaped, .. } = self.nodes[node];
        let ahead = self.source.get(key.start as usize + 1..).and_then(<[u8]>::first_chunk);
        let (word, length) = match ahead {
            Some(word) if !key_escaped => (*word, (key.end - key.start) as usize - 2),
            _ => {
                let key = self.key(node).unwrap_or_default();
                (std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)), key.len())
            }
        };
        (u64::from_be_bytes(word) >> 8 >> (56 - 8 * length.min(7))) << 8 | length.min(255) as u64
    }

    pub fn descendants(&self, node: usize) -> std::ops::Range<usize> {
        node + 1..self.nodes[node].next as usize
    }

    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        let std::ops::Range { start: mut at, end } = self.descendants(node);
        std::iter::from_fn(move || {
            (at < end).then(|| {
                let next = self.nodes[at].next as usize;
                std::mem::replace(&mut at, next)
            })
        })
    }
}

#[inline]
fn unquote(quoted: &[u8], escaped: bool) -> Cow<'_, [u8]> {
    #[cold]
    fn unescape(quoted: &[u8]) -> Vec<u8> {
        // A bad escape equals only itself: no decoded string starts with 0xFF.
        serde_json::from_slice(quoted)
            .map_or_else(|_| [&[0xFF], quoted].concat(), String::into_bytes)
    }
    if escaped { unescape(quoted).into() } else { quoted[1..quoted.len() - 1].into() }
}

/// Positions are passed along rather than stored, which keeps them in registers.
struct Parser<'a> {
    source: &'a [u8],
    nodes: Vec<Node>,
}

impl Parser<'_> {
    /// Reads one value from the start, and gives the position after it.
    fn document(&mut self) -> Result<usize, Unparsed> {
        let mut open: Vec<usize> = Vec::with_capacity(16);
        let mut in_object = false;
        let mut at = 0;
        loop {
            let (key, key_escaped);
            (key, key_escaped, at) =
                if in_object { self.key(at)? } else { (Span::default(), false, at) };
            let (start, first) = self.skip_space(at);
            let kind;
            (kind, at) = self.token(start, first)?;
            let index = self.nodes.len();
            let text = Span { start: start as u32, end: at as u32 };
            let next = index as u32 + 1;
            self.nodes.push(Node { key, text, next, kind, key_escaped, marks: 0, tolerance: 0 });
            let mut just_opened = matches!(kind, Kind::Array | Kind::Object);
            if just_opened {
                open.push(index);
                in_object = kind == Kind::Object;
            }
            if open.len() > MAX_DEPTH || index >= MAX_VALUES {
                return Err(Unparsed::Limit);
            }
            loop {
                let Some(&container) = open.last() else { return Ok(at) };
                let (here, byte) = self.skip_space(at);
                if byte == Some(if in_object { b'}' } else { b']' }) {
                    at = here + 1;
                    self.nodes[container].text.end = at as u32;
                    self.nodes[container].next = self.nodes.len() as u32;
                    open.pop();
                    in_object = open.last().is_some_and(|&i| self.nodes[i].kind == Kind::Object);
                    just_opened = false;
                } else if just_opened {
                    break;
                } else if byte == Some(b',') {
                    at = here + 1;
                    break;
                } else {
                    return Err(Unparsed::Syntax);
                }
            }
        }
    }

    #[inline]
    fn key(&self, at: usize) -> Result<(Span, bool, usize), Unparsed> {
        let (start, Some(b'"')) = self.skip_space(at) else { return Err(Unparsed::Syntax) };
        let (end, escaped) = self.string(start)?;
        let (colon, Some(b':')) = self.skip_space(end) else { return Err(Unparsed::Syntax) };
        Ok((Span { start: start as u32, end: end as u32 }, escaped, colon + 1))
    }

    /// A scalar, or the bracket that opens a container.
    #[inline]
    fn token(&self, at: usize, first: Option<u8>) -> Result<(Kind, usize), Unparsed> {
        let word = |kind, word: &[u8]| {
            self.source[at..].starts_with(word).then_some((kind, at + word.len()))
        };
        let token = match first {
            Some(b'"') => Some((Kind::String, self.string(at)?.0)),
            Some(b'{') => Some((Kind::Object, at + 1)),
            Some(b'[') => Some((Kind::Array, at + 1)),
            Some(b't') => word(Kind::Bool, b"true"),
            Some(b'f') => word(Kind::Bool, b"false"),
            Some(b'n') => word(Kind::Null, b"null"),
            _ => self.number(at).map(|end| (Kind::Number, end)),
        };
        token.ok_or(Unparsed::Syntax)
    }

    #[inline]
    fn skip_space(&self, mut at: usize) -> (usize, Option<u8>) {
        loop {
            match self.source.get(at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
                byte => return (at, byte.copied()),
            }
        }
    }

    /// The end of the string that opens at `quote`, and whether it has an escape.
    #[inline]
    fn string(&self, quote: usize) -> Result<(usize, bool), Unparsed> {
        let (mut at, mut escaped) = (quote + 1, false);
        loop {
            while let Some(word) = self.source.get(at..).and_then(<[u8]>::first_chunk) {
                let special = special_bytes(u64::from_le_bytes(*word));
                at += special.trailing_zeros() as usize / 8;
                if special != 0 {
                    break;
                }
            }
            match self.source.get(at) {
                Some(b'"') => return Ok((at + 1, escaped)),
                Some(b'\\') => (at, escaped) = (at + 2, true),
                Some(0x20..) => at += 1,
                _ => return Err(Unparsed::Syntax),
            }
        }
    }

    #[inline]
    fn number(&self, mut at: usize) -> Option<usize> {
        let is = |at: usize, any: &[u8]| self.source.get(at).is_some_and(|b| any.contains(b));
        let digits = |from: usize| {
            let count = self.source.get(from..)?.iter().take_while(|b| b.is_ascii_digit()).count();
            (count > 0).then_some(from + count)
        };
        at += usize::from(is(at, b"-"));
        at = if is(at, b"0") { at + 1 } else { digits(at)? };
        if is(at, b".") {
            at = digits(at + 1)?;
        }
        if is(at, b"eE") {
            at = digits(at + 1 + usize::from(is(at + 1, b"+-")))?;
        }
        Some(at)
    }
}

/// Sets the top bit of the first quote, backslash or control byte in `word`, and of no byte before it.
#[inline]
fn special_bytes(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 0xFF;
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (equal(b'"') | equal(b'\\') | below(word, 0x20)) & (ONES << 7)
}
