//! Another system's HTML as Markdown, so that every comment is kept, edited and made safe in the same way.

use html5gum::{Token, Tokenizer};

#[derive(Default)]
struct Markdown {
    out: String,
    /// Of each open element that has a mark: its name, where its text begins, and a link's address.
    open: Vec<(Vec<u8>, usize, String)>,
}

/// Elements that are nested deeper keep only their text.
const MAX_DEPTH: usize = 16;
/// A longer quote or item does too. Each level marks every line, and the comment must fit in a line of an archive.
const MAX_MARKED: usize = 512 << 10;

fn is_block(name: &[u8]) -> bool {
    matches!(name, b"p" | b"div" | b"ul" | b"ol" | b"blockquote" | b"pre" | [b'h', b'1'..=b'6'])
}

/// WordPress escapes names and titles.
pub fn unescape(text: &str) -> String {
    if !text.contains('&') {
        return text.into();
    }
    let text = text.replace('<', "&lt;");
    Tokenizer::new(&text)
        .flatten()
        .filter_map(|it| {
            if let Token::String(it) = it {
                Some(String::from_utf8_lossy(&it).into_owned())
            } else {
                None
            }
        })
        .collect()
}

/// A mark between punctuation and a letter would show as it is.
fn stressed(text: &str, mark: &str) -> String {
    let is_edge = |it: char| it.is_whitespace() || ":;,.!?\"'“”„«»…。，、：；！？「」".contains(it);
    let start = text.len() - text.trim_start_matches(is_edge).len();
    match text[start..].trim_end_matches(is_edge) {
        core if core.is_empty() || core.ends_with('\\') => text.into(),
        core => format!("{}{mark}{core}{mark}{}", &text[..start], &text[start + core.len()..]),
    }
}

impl Markdown {
    fn is_within(&self, names: &[&[u8]]) -> bool {
        self.open.iter().any(|(name, ..)| names.contains(&&name[..]))
    }

    fn end_line(&mut self, count: usize) {
        let start = self.open.last().map_or(0, |it| it.1);
        self.out.truncate(start + self.out[start..].trim_end_matches(' ').len());
        let has = self.out.bytes().rev().take(count).take_while(|byte| *byte == b'\n').count();
        self.out.push_str(&"\n\n"[..if self.out.is_empty() { 0 } else { count - has }]);
    }

    /// Escapes only what would be taken for a mark where it stands.
    fn text(&mut self, text: &str) {
        let is_code = self.is_within(&[b"code", b"pre"]);
        for word in text.split_inclusive([' ', '\n', '\t']) {
            let starts_line = self.out.is_empty() || self.out.ends_with('\n');
            if is_code {
                self.out.push_str(word);
                continue;
            } else if starts_line && word.trim_matches([' ', '\t']).is_empty() {
                continue;
            }
            let is_lone_star = word.trim() == "*";
            let around =
                |at: usize| [word[..at].chars().next_back(), word[at + 1..].chars().next()];
            for (at, character) in word.char_indices() {
                let is_mark = match character {
                    '\\' | '`' | '[' | '~' => true,
                    ']' => self.is_within(&[b"a"]),
                    '*' => starts_line || !is_lone_star,
                    '_' => !around(at).iter().all(|it| it.is_some_and(char::is_alphanumeric)),
                    '<' => around(at)[1].is_none_or(|next| !next.is_whitespace()),
                    '&' => word[at..].chars().take(40).any(|it| it == ';'),
                    '#' | '>' | '=' | '-' | '+' => starts_line && at == 0,
                    '.' | ')' => {
                        starts_line
                            && (1..10).contains(&at)
                            && word[..at].bytes().all(|it| it.is_ascii_digit())
                            && word[at + 1..].trim().is_empty()
                    }
                    _ => false,
                };
                self.out.extend(is_mark.then_some('\\').into_iter().chain([character]));
            }
        }
    }

    fn start(&mut self, name: &[u8], address: String) {
        match name {
            b"br" => self.out.push('\n'),
            _ if is_block(name) || name == b"hr" => self.end_line(2),
            b"li" | b"tr" => self.end_line(1),
            b"img" if self.is_within(&[b"a"]) => self.out.push_str("image"),
            b"img" if !address.is_empty() => self.out.push_str(&format!("[image](<{address}>)")),
            _ => {}
        }
        let has_mark = matches!(
            name,
            b"a" | b"b"
                | b"strong"
                | b"i"
                | b"em"
                | b"s"
                | b"strike"
                | b"del"
                | b"code"
                | b"pre"
                | b"blockquote"
                | b"li"
        );
        if (has_mark && !self.is_within(&[b"code", b"pre"]) || matches!(name, b"script" | b"style"))
            && self.open.len() < MAX_DEPTH
        {
            self.open.push((name.into(), self.out.len(), address));
        }
    }

    fn end(&mut self, name: &[u8]) {
        while self.is_within(&[name]) {
            let is_it = self.open.last().is_some_and(|it| it.0 == name);
            self.close();
            if is_it {
                break;
            }
        }
        if is_block(name) {
            self.end_line(2);
        }
    }

    /// Puts the marks of the innermost element around its text.
    fn close(&mut self) {
        let Some((name, start, address)) = self.open.pop() else { return };
        let all = self.out.split_off(start);
        let text = all.trim();
        let ticks = |least: usize| {
            "`".repeat(least.max(text.split(|it| it != '`').map(str::len).max().unwrap_or(0) + 1))
        };
        let marked = match &name[..] {
            b"script" | b"style" => return,
            _ if text.is_empty() => return self.out.push_str(&all),
            b"pre" => format!("{0}\n{1}\n{0}", ticks(3), all.trim_matches('\n')),
            b"code" if text.contains('\n') => {
                format!("\n{0}\n{1}\n{0}\n", ticks(3), all.trim_matches('\n'))
            }
            b"code" => {
                format!("{0}{1}{text}{1}{0}", ticks(1), if text.contains('`') { " " } else { "" })
            }
            _ if text.len() > MAX_MARKED => text.into(),
            b"blockquote" => format!("> {}", text.replace('\n', "\n> ")),
            b"li" => format!("- {}", text.replace('\n', "\n  ")),
            _ if text.contains("\n\n") => text.into(),
            b"a" if address.is_empty() || address == text => text.into(),
            b"a" => format!("[{text}](<{address}>)"),
            b"b" | b"strong" => stressed(text, "**"),
            b"i" | b"em" => stressed(text, "*"),
            _ => stressed(text, "~~"),
        };
        let is_inline = !matches!(&name[..], b"pre" | b"blockquote" | b"li");
        let [before, after] =
            [&all[..all.len() - all.trim_start().len()], &all[all.trim_end().len()..]]
                .map(|it| if is_inline { it } else { "" });
        self.out.extend([before, &marked, after]);
    }
}

/// A line break in the source stays one, as WordPress shows it. Control characters and scripts are dropped.
pub fn markdown(html: &str) -> String {
    let (mut markdown, mut follows_break) = (Markdown::default(), false);
    for token in Tokenizer::new(html).flatten() {
        match token {
            Token::String(text) => {
                let mut text = String::from_utf8_lossy(&text).into_owned();
                text.retain(|it| !it.is_control() || matches!(it, '\n' | '\t'));
                markdown.text(text.strip_prefix('\n').filter(|_| follows_break).unwrap_or(&text));
                follows_break = false;
            }
            Token::StartTag(tag) => {
                let address = tag
                    .attributes
                    .iter()
                    .find(|(name, _)| matches!(&name[..], b"href" | b"src"))
                    .map(|(_, it)| String::from_utf8_lossy(it));
                let address = address
                    .and_then(|it| url::Url::parse(&it).ok())
                    .filter(|it| matches!(it.scheme(), "http" | "https" | "mailto"));
                markdown.start(
                    &tag.name,
                    address
                        .map(String::from)
                        .filter(|it| !it.contains(['<', '>']))
                        .unwrap_or_default(),
                );
                follows_break = &tag.name[..] == b"br";
            }
            Token::EndTag(tag) => markdown.end(&tag.name),
            _ => {}
        }
    }
    while !markdown.open.is_empty() {
        markdown.close();
    }
    markdown.out.trim().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::markdown::{html, plain};

    #[test]
    fn keeps_what_a_reader_saw() {
        for (source, expected) in [
            ("<b>Note:</b>text", "<p><strong>Note</strong>:text</p>"),
            (
                "<a href='http://a.example/'><img src=x></a>",
                r#"<p><a href="http://a.example/" rel="nofollow ugc noopener">image</a></p>"#,
            ),
            (
                "http://a.example/__b__",
                r#"<p><a href="http://a.example/__b__" rel="nofollow ugc noopener">http://a.example/__b__</a></p>"#,
            ),
            ("<p>one<br>\ntwo</p><p>three\u{1c}</p>", "<p>one<br>\ntwo</p><p>three</p>"),
            ("one\ntwo\n\n    three", "<p>one<br>\ntwo</p><p>three</p>"),
            (
                "<b>bold </b><i>it</i> <code>a &lt; b</code>",
                "<p><strong>bold</strong> <em>it</em> <code>a &lt; b</code></p>",
            ),
            ("<a href='javascript:x()'>x</a><script>y()</script> a < b", "<p>x a &lt; b</p>"),
            (
                "<a href='http://a.example/(b)'>[1]</a>",
                r#"<p><a href="http://a.example/(b)" rel="nofollow ugc noopener">[1]</a></p>"#,
            ),
            (
                "<blockquote><p>a</p><p>b</p></blockquote>c<ul><li>d</li><li>e</li></ul>",
                "<blockquote><p>a</p><p>b</p></blockquote><p>c</p><ul><li>d</li><li>e</li></ul>",
            ),
            ("<pre><code>  *a*\n```</code></pre>", "<pre><code>  *a*\n```\n</code></pre>"),
        ] {
            assert_eq!(html(&markdown(source)), expected, "{}", markdown(source));
        }
        assert_eq!(
            markdown("<p>Hello, World! It's 2 * 3 (a_b) - R&amp;D.</p>"),
            "Hello, World! It's 2 * 3 (a_b) - R&D."
        );
        assert_eq!(unescape("<b>Q&amp;A"), "<b>Q&A");
    }

    #[test]
    fn quotes_within_quotes_do_not_multiply_a_long_text() {
        let text = markdown(&("<blockquote>".repeat(MAX_DEPTH) + &"a\n".repeat(130_000)));
        assert_eq!(text.matches('a').count(), 130_000);
        assert!(text.len() < 1 << 20, "{}", text.len());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn no_text_turns_into_a_mark(text in r"([ab1 \n*_`~#<>&;!=+.)(\[\]\\-]|amp|é){0,24}") {
            let source = text.replace('&', "&amp;").replace('<', "&lt;");
            prop_assert_eq!(plain(&markdown(&source)), text.split_whitespace().collect::<Vec<_>>().join(" "));
        }

        #[test]
        fn tags_in_any_order_lose_no_letter(source in r"(x| |\n|</?(b|i|a|p|br|li|code|pre|blockquote)>){0,24}") {
            prop_assert_eq!(markdown(&source).matches('x').count(), source.matches('x').count());
        }
    }
}
