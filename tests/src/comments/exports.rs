//! Exports in the shape that Disqus writes.

pub const END: &str = "</disqus>\n";

pub fn start() -> String {
    "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<disqus xmlns=\"http://disqus.com\" xmlns:dsq=\"http://disqus.com/disqus-internals\">\n".into()
}

pub fn thread(id: u64, link: &str) -> String {
    format!(
        "<thread dsq:id=\"{id}\"><link>{link}</link><title>Story {id}</title><createdAt>2020-01-01T00:00:00Z</createdAt></thread>\n"
    )
}

/// It is dated `id` seconds into 2020. A `parent` of 0 is none. `first` are elements that come before the usual ones.
pub fn post(id: u64, thread: u64, parent: u64, author: &str, html: &str, first: &str) -> String {
    let date = jiff::Timestamp::from_second(1_577_836_800 + id as i64).unwrap();
    let parent = if parent > 0 { format!("<parent dsq:id=\"{parent}\"/>") } else { String::new() };
    format!(
        "<post dsq:id=\"{id}\">{first}<message><![CDATA[{html}]]></message><createdAt>{date}</createdAt><isDeleted>false</isDeleted>\
         <author><name>{author}</name><isAnonymous>true</isAnonymous></author><thread dsq:id=\"{thread}\"/>{parent}</post>\n"
    )
}

/// One article, `/story`, with these posts.
pub fn story(posts: impl IntoIterator<Item = String>) -> String {
    [start(), thread(1, "/story"), posts.into_iter().collect(), END.into()].concat()
}

/// Some 230 letters on average, as on news sites, in words that pack no better than English does.
pub fn prose(random: &mut fastrand::Rng) -> String {
    let word = |random: &mut fastrand::Rng| {
        let mut letters = fastrand::Rng::with_seed((random.f64().powi(4) * 20_000.0) as u64);
        (0..letters.usize(2..9))
            .map(|_| {
                letters
                    .choice("eeettaaooiinnsshrrdlcumwfgypb".as_bytes())
                    .map(|it| *it as char)
                    .unwrap()
            })
            .collect::<String>()
    };
    let count = 4 + (random.f64().powi(2) * 100.0) as usize;
    let mut words: Vec<_> = (0..count).map(|_| word(random)).collect();
    match random.u8(..20) {
        0 => words[2] = format!("<b>{}</b>", words[2]),
        1 => words[3] = format!("<a href=\"https://news.example/{0}\">{0}</a>", words[3]),
        2..6 => words[count / 2] += ".</p><p>",
        _ => {}
    }
    format!("<p>{}.</p>", words.join(" "))
}

/// The posts `first..first + count` of a thread. `replies` of them answer one of the fifty before.
pub fn conversation(
    thread: u64,
    first: u64,
    count: u64,
    replies: f64,
) -> impl Iterator<Item = String> {
    retold(first, thread, first..first + count, replies)
}

/// The posts `ids`, with the authors and texts of the [`conversation`] that starts at `original`.
pub fn retold(
    original: u64,
    thread: u64,
    ids: std::ops::Range<u64>,
    replies: f64,
) -> impl Iterator<Item = String> {
    let (mut random, first) = (fastrand::Rng::with_seed(original), ids.start);
    ids.map(move |id| {
        let parent = if id > first && random.f64() < replies {
            random.u64(first.max(id.saturating_sub(50))..id)
        } else {
            0
        };
        post(
            id,
            thread,
            parent,
            &format!("Reader {}", random.u32(..50_000)),
            &prose(&mut random),
            "",
        )
    })
}
