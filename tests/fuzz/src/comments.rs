//! Exports of other systems, Graff's archive, and a comment's text.

use std::collections::HashSet;
use std::io::{self, Cursor};

use flate2::read::GzDecoder;
use graff_comments::archive::{self, Line};
use graff_comments::import::{self, Authors, Export};
use graff_comments::markdown;
use html5gum::{Token, Tokenizer};

/// What comes out is what every store takes: no id twice, each record after those that it names, and no U+0000.
pub fn export(input: &[u8]) {
    let opened = Export::open(Cursor::new(input.to_vec()), &mut drop);
    let Ok(export @ Export::Foreign(_)) = opened else { return };
    let mut text = String::new();
    let take = |chunk: Vec<u8>| io::read_to_string(GzDecoder::new(&*chunk)).map(|it| text += &it);
    export.send(&Authors::default(), "salt", &mut drop, take).unwrap();
    let mut known = HashSet::new();
    for line in text.lines() {
        let texts = match serde_json::from_str(line).unwrap() {
            Line::Discussion(it) => {
                assert!(known.insert(it.id) && it.title.chars().count() <= 500, "{line}");
                it.title + &it.article_key.unwrap()
            }
            Line::Comment(it) => {
                let mut named = it.parent_id.iter().chain([&it.discussion_id]);
                assert!(named.all(|id| known.contains(id)) && known.insert(it.id), "{line}");
                it.content
            }
            Line::Guest(it) => it.name,
            _ => continue,
        };
        assert!(!texts.contains('\0'), "{line}");
    }
}

/// A record that was read is the same once it is written and read again.
pub fn archive(input: &[u8]) {
    let written = |line: Line| {
        let mut text = Vec::new();
        line.write(&mut text);
        String::from_utf8(text).unwrap()
    };
    let _may_be_unreadable = archive::read(input, |line| {
        let once = written(line);
        assert_eq!(written(serde_json::from_str(&once).unwrap()), once);
        Ok(())
    });
}

pub fn html(input: &[u8]) {
    let text = import::html::markdown(&String::from_utf8_lossy(input));
    assert!(!text.contains(|it: char| it.is_control() && !matches!(it, '\n' | '\t')), "{text:?}");
    markdown(text.as_bytes());
}

/// A browser finds only Graff's own tags, each closed in its turn, and only links to the web or to mail.
pub fn markdown(input: &[u8]) {
    const TAGS: &str = "p br hr a em strong del code pre ul ol li blockquote";
    let text = String::from_utf8_lossy(input);
    assert!(!markdown::plain(&text).contains('\n'));
    let (html, mut open) = (markdown::html(&text), Vec::new());
    for token in Tokenizer::new(&html).flatten() {
        match token {
            Token::StartTag(tag) => {
                assert!(TAGS.split(' ').any(|it| it.as_bytes() == *tag.name), "{html}");
                for (name, value) in &tag.attributes {
                    let value = String::from_utf8_lossy(value).to_lowercase();
                    let is_link =
                        ["http://", "https://", "mailto:"].map(|it| value.starts_with(it));
                    let is_ours = match &name[..] {
                        b"href" => is_link.contains(&true),
                        b"rel" => value == "nofollow ugc noopener",
                        other => other == b"start" && value.parse::<u64>().is_ok(),
                    };
                    assert!(is_ours, "{html}");
                }
                if !matches!(&tag.name[..], b"br" | b"hr") {
                    open.push(tag.name);
                }
            }
            Token::EndTag(tag) => assert_eq!(open.pop(), Some(tag.name), "{html}"),
            Token::String(_) | Token::Error(_) => {}
            _ => panic!("{html}"),
        }
    }
    assert!(open.is_empty(), "{html}");
}
