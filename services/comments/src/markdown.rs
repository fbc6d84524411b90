//! A comment's text as HTML. Every tag is written here and every piece of text escaped, so nothing needs removing after.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use pulldown_cmark_escape::{escape_href, escape_html_body_text};

/// Quotes and lists that are nested deeper lose their tags.
const MAX_DEPTH: usize = 16;

fn events(text: &str) -> impl Iterator<Item = Event<'_>> {
    TextMergeStream::new(Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH))
}

#[derive(Default)]
struct Html {
    out: String,
    /// What closes each open element.
    open: Vec<&'static str>,
    /// How many of them are links or code, in which an address stays text.
    literal: usize,
    /// Past this no link is made, as one long address may be referred to again and again.
    room: usize,
}

impl Html {
    fn text(&mut self, text: &str) {
        escape_html_body_text(&mut self.out, text).expect("a String takes any text");
    }

    /// Returns whether `url` may be a link, and opens it if so.
    fn link(&mut self, url: &str) -> bool {
        let has = |scheme: &str| {
            url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        };
        let is_safe = ["https://", "http://", "mailto:"].into_iter().any(has)
            && self.out.len() + url.len() < self.room;
        if is_safe {
            self.out.push_str("<a href=\"");
            escape_href(&mut self.out, url).expect("a String takes any text");
            self.out.push_str("\" rel=\"nofollow ugc noopener\">");
        }
        is_safe
    }

    fn prose(&mut self, text: &str) {
        if self.literal > 0 || !text.contains("://") {
            return self.text(text);
        }
        for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
            let is_link = span.kind().is_some() && self.link(span.as_str());
            self.text(span.as_str());
            self.out.push_str(if is_link { "</a>" } else { "" });
        }
    }

    fn start(&mut self, tag: &Tag<'_>) {
        let mut link =
            |url: &str| ("", if self.literal == 0 && self.link(url) { "</a>" } else { "" });
        let (open, close) = match tag {
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                link(&format!("mailto:{dest_url}"))
            }
            // A picture would tell its host of every reader.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => link(dest_url),
            _ if self.open.len() >= MAX_DEPTH => ("", " "),
            Tag::Paragraph | Tag::HtmlBlock => ("<p>", "</p>"),
            // The page's outline is the site's.
            Tag::Heading { .. } => ("<p><strong>", "</strong></p>"),
            Tag::BlockQuote(_) => ("<blockquote>", "</blockquote>"),
            Tag::CodeBlock(_) => ("<pre><code>", "</code></pre>"),
            Tag::List(None) => ("<ul>", "</ul>"),
            Tag::List(Some(1)) => ("<ol>", "</ol>"),
            Tag::List(Some(first)) => {
                self.out.push_str(&format!("<ol start=\"{first}\">"));
                ("", "</ol>")
            }
            Tag::Item => ("<li>", "</li>"),
            Tag::Emphasis => ("<em>", "</em>"),
            Tag::Strong => ("<strong>", "</strong>"),
            Tag::Strikethrough => ("<del>", "</del>"),
            _ => ("", ""),
        };
        self.literal += usize::from(is_literal(tag.to_end()));
        self.out.push_str(open);
        self.open.push(close);
    }
}

fn is_literal(tag: TagEnd) -> bool {
    matches!(tag, TagEnd::Link | TagEnd::Image | TagEnd::CodeBlock)
}

/// HTML in `text` is shown as it was typed, and a line break stays one.
pub fn html(text: &str) -> String {
    let mut html = Html {
        out: String::with_capacity(text.len() + 16),
        room: 4 * text.len() + 1024,
        ..Html::default()
    };
    for event in events(text) {
        match event {
            Event::Start(tag) => html.start(&tag),
            Event::End(tag) => {
                html.literal -= usize::from(is_literal(tag));
                html.out.push_str(html.open.pop().unwrap_or_default());
            }
            Event::Text(text) => html.prose(&text),
            Event::InlineHtml(text) => html.text(&text),
            Event::Html(line) => {
                html.text(line.trim_end());
                html.out.push_str(if line.ends_with('\n') { "<br>\n" } else { "" });
            }
            Event::Code(code) => {
                html.out.push_str("<code>");
                html.text(&code);
                html.out.push_str("</code>");
            }
            Event::SoftBreak | Event::HardBreak => html.out.push_str("<br>\n"),
            Event::Rule => html.out.push_str("<hr>"),
            _ => {}
        }
    }
    html.out
}

/// What a reader sees of it, on one line.
pub fn plain(text: &str) -> String {
    let mut plain = String::new();
    for event in events(text) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                plain.push_str(&text)
            }
            Event::End(
                TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link,
            )
            | Event::Start(_) => {}
            _ => plain.push(' '),
        }
    }
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use html5gum::{Token, Tokenizer};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_stays_text_and_only_web_links_are_live() {
        let link = r#"<a href="https://a.example/?a=1&amp;b" rel="nofollow ugc noopener">"#;
        for (text, expected) in [
            ("[x](javascript:alert(1)) <JAVASCRIPT:a>", "<p>x JAVASCRIPT:a</p>".to_owned()),
            ("`a < b` & Vec<T>", "<p><code>a &lt; b</code> &amp; Vec&lt;T&gt;</p>".into()),
            ("<script>\nx</script>", "<p>&lt;script&gt;<br>\nx&lt;/script&gt;</p>".into()),
            (
                "# one\r\n**two**\r\nthree",
                "<p><strong>one</strong></p><p><strong>two</strong><br>\nthree</p>".into(),
            ),
            (
                "see https://a.example/?a=1&b.",
                format!("<p>see {link}https://a.example/?a=1&amp;b</a>.</p>"),
            ),
            ("![cat](https://a.example/?a=1&b)", format!("<p>{link}cat</a></p>")),
        ] {
            assert_eq!(html(text), expected);
        }
        let bomb = format!("[a]: https://a.example/{}\n\n{}", "'".repeat(1000), "[a] ".repeat(100));
        assert!(html(&bomb).len() < 10 * bomb.len());
        assert!(html(&">".repeat(20_000)).matches("<blockquote>").count() <= MAX_DEPTH);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn a_browser_finds_only_our_tags(text in r#"([\[\]()<>"'`*!#&;\\ \n-]|javascript:|https://a\.b|<img src=x| onerror=|&#60;|1\. |\]\(){0,40}"#) {
            for token in Tokenizer::new(&html(&text)).flatten() {
                let Token::StartTag(tag) = token else { continue };
                let name = String::from_utf8_lossy(&tag.name);
                prop_assert!("p br hr a em strong del code pre ul ol li blockquote".split(' ').any(|it| it == name));
                for (name, value) in &tag.attributes {
                    let is_link = **name == b"href" && (value.starts_with(b"https://") || value.starts_with(b"mailto:"));
                    prop_assert!(is_link || **name == b"rel" || **name == b"start");
                }
            }
        }
    }
}
