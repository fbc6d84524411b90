//! Lists of words, matched whole, in any letter case, and through the marks that Markdown hides.

use aho_corasick::AhoCorasick;

use crate::markdown;

#[derive(Default)]
pub struct Words(Option<(AhoCorasick, Vec<String>)>);

/// In lower case, with one space between its words, and one at each end.
fn spaced(text: &str) -> String {
    let is_invisible =
        |it: &char| matches!(it, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    let text: String =
        text.chars().filter(|it| !is_invisible(it)).flat_map(char::to_lowercase).collect();
    let words = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".into(), |all, word| all + word + " ")
}

impl Words {
    /// A `*` at either end of an entry stands for any letters. The error is an entry that has none of its own.
    pub fn new(entries: &[String]) -> Result<Self, String> {
        let pattern = |entry: &String| {
            let spaced = Some(spaced(entry))
                .filter(|it| it.len() > 1)
                .ok_or_else(|| format!("{entry:?} has no letter or digit"))?;
            let [start, end] =
                [entry.trim().starts_with('*'), entry.trim().ends_with('*')].map(usize::from);
            Ok(spaced[start..spaced.len() - end].to_owned())
        };
        let patterns = entries.iter().map(pattern).collect::<Result<Vec<_>, String>>()?;
        let finder = AhoCorasick::new(patterns).map_err(|error| error.to_string())?;
        Ok(Self((!entries.is_empty()).then(|| (finder, entries.into()))))
    }

    /// An entry that `text` holds.
    pub fn find(&self, text: &str) -> Option<&str> {
        let (finder, entries) = self.0.as_ref()?;
        let found =
            finder.find(&spaced(text)).or_else(|| finder.find(&spaced(&markdown::plain(text))))?;
        Some(&entries[found.pattern()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_whole_words_however_they_are_dressed() {
        let words = Words::new(
            &["Cheap Pills", "ass", "casino*", "*赌博*", "spam.example"].map(String::from),
        )
        .unwrap();
        for text in [
            "CHEAP\n pills!",
            "a**s**s",
            "a\u{200b}ss",
            "&#97;ss",
            "Casinos",
            "去赌博吧",
            "[x](https://spam.example/a)",
        ] {
            assert!(words.find(text).is_some(), "{text}");
        }
        for text in ["a classic assumption", "cheap, good pills", "occasino"] {
            assert_eq!(words.find(text), None, "{text}");
        }
        assert!(Words::new(&["*".into()]).is_err());
    }
}
