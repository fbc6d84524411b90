//! Exports of Disqus and WordPress.

use std::io::Write;

use exports::{post, story};

use super::*;

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Each comment as `author: content`, with its replies in brackets.
async fn tree(site: &Site, list: &str) -> String {
    let mut all = Vec::new();
    for it in site.reader().all(list).await {
        let replies = Box::pin(tree(site, &format!("/comments/{}/replies", text(&it["id"])))).await;
        let replies = if replies.is_empty() { replies } else { format!(" [{replies}]") };
        all.push(format!(
            "{}: {}{replies}",
            it["author_name"].as_str().unwrap_or("-"),
            text(&it["content"])
        ));
    }
    all.join(", ")
}

async fn tree_of(site: &Site, key: &str) -> String {
    tree(site, &format!("/discussions/{}/comments", discussion_of(site, key).await)).await
}

contract! {
    async fn a_disqus_export_keeps_its_tree_and_a_second_run_adds_nothing(site) {
        let export = story([
            post(3, 1, 2, "Cy", "<p>before its parent</p>", ""),
            post(1, 1, 0, "Al", "", "<isDeleted>true</isDeleted>"),
            post(2, 1, 1, "&lt;b&gt;Bo", "one<br>two\u{1c} <a href=\"javascript:x()\">link</a> <code>a &lt; b</code>", ""),
            post(4, 1, 0, "Di", "spam", "<isSpam>true</isSpam>"),
            post(5, 1, 0, "Di", "unapproved", "<isApproved>false</isApproved>"),
            post(6, 1, 0, "Ed", "undated", "<createdAt>last week</createdAt>"),
            post(7, 9, 0, "Ed", "in no thread", ""),
            post(8, 1, 99, "Cy", "an orphan", "<createdAt>2021-03-04 05:06:07</createdAt>"),
            post(10, 1, 11, "Fy", "a circle", ""),
            post(11, 1, 10, "Gy", "round", ""),
        ]);
        let said = site.import(gzipped(&export)).await.unwrap();
        assert!(["9 added", "comment 6 is left out", "comment 7 is left out", "comment 8 is put at the top"].iter().all(|it| said.contains(it)), "{said}");
        let expected = "-:  [<b>Bo: one\ntwo link `a < b` [Cy: before its parent]], Gy: round [Fy: a circle], Cy: an orphan";
        assert_eq!(tree_of(&site, "/story").await, expected);
        let screen = site.reader().get("/thread?key=/story").await;
        let items = screen["items"].as_array().unwrap();
        let find = |start: &str| items.iter().find(|it| text(&it["content"]).starts_with(start)).unwrap();
        assert_eq!(find("one")["content_html"], "<p>one<br>\ntwo link <code>a &lt; b</code></p>");
        assert_eq!([&find("an orphan")["creation_date"], &items[0]["last_update_date"]], ["2021-03-04T05:06:07Z", "2020-01-01T00:00:03Z"]);
        assert!(find("an orphan")["author_id"] == find("before")["author_id"] && find("one")["author_id"] != find("before")["author_id"]);
        let (moderator, queue) = (site.person("mod"), site.person("mod").all("/moderation/queue").await);
        assert_eq!((queue.len(), &queue[0]["comment"]["content"], &screen["discussion"]["comment_count"]), (1, &json!("unapproved"), &json!(5)));

        moderator.send("DELETE", &format!("/comments/{}", text(&queue[0]["comment"]["id"]))).await.expect(204);
        let before = site.export().await;
        assert!(site.import(export).await.unwrap().contains("0 added, 9 there already"));
        assert_eq!(site.export().await, before);
        site.until_flow("import", "saga import completed").await;
    }
}

/// Its id, parent, author, approval and content.
type Written<'a> = (u32, u32, &'a str, &'a str, &'a str);

fn wordpress(items: &[(&str, &str, &[Written<'_>])]) -> String {
    let comment = |(id, parent, author, approved, content): &Written<'_>| {
        format!(
            "<wp:comment><wp:comment_id>{id}</wp:comment_id><wp:comment_author><![CDATA[{author}]]></wp:comment_author>\r\n\
             <wp:comment_author_email>{}@Mail.example\r\n</wp:comment_author_email><wp:comment_date>2019-05-05 12:00:00</wp:comment_date>\
             <wp:comment_date_gmt>2019-05-05 10:00:00</wp:comment_date_gmt><wp:comment_content><![CDATA[{content}]]></wp:comment_content>\
             <wp:comment_approved>{approved}</wp:comment_approved><wp:comment_parent>{parent}</wp:comment_parent></wp:comment>",
            &author[..1]
        )
    };
    let item = |(link, status, comments): &(&str, &str, &[_])| {
        format!(
            "<item><title>Q&amp;amp;A</title><link>{link}</link><wp:status>{status}</wp:status>{}</item>",
            comments.iter().map(comment).collect::<String>()
        )
    };
    let items: String = items.iter().map(item).collect();
    format!(
        "\u{feff}<?xml version=\"1.0\"?>\r\n<rss xmlns:wp=\"http://wordpress.org/export/1.2/\"><channel><title>Blog</title>{items}</channel></rss>"
    )
}

#[tokio::test]
async fn a_wordpress_export_maps_its_authors_and_keeps_private_posts_private() {
    let site = Site::on("sqlite", json!({})).await;
    let export = wordpress(&[
        (
            "https://blog.example/?p=4",
            "publish",
            &[
                (9, 0, "Ann", "1", "one\r\ntwo"),
                (10, 0, "Bo &amp; Co", "spam", "x"),
                (11, 10, "Cy", "1", "y"),
                (12, 0, "Di", "0", "z"),
            ],
        ),
        (
            "https://blog.example/?p=6&amp;utm_source=feed",
            "publish",
            &[(9, 0, "Bo &amp; Co", "1", "the same id")],
        ),
        ("https://blog.example/?p=8", "private", &[(20, 0, "Ed", "1", "internal")]),
    ]);
    let [file, authors] = [
        ("blog.xml", &*export),
        ("authors.csv", "\u{feff}E-mail;User\r\n\r\n\"a@mail.example\"; ann\r\n;\r\n"),
    ]
    .map(|(name, text)| {
        std::fs::write(site.path(name), text).unwrap();
        site.path(name).to_str().unwrap().to_owned()
    });
    assert!(
        site.command(&["comments", "import", "site", &file, "--authors", &authors])
            .await
            .unwrap_err()
            .contains("--trust-guests")
    );
    let said = site
        .command(&["comments", "import", "site", &file, "--authors", &authors, "--trust-guests"])
        .await
        .unwrap();
    assert!(said.contains("comment 20 is left out: its article was not public"), "{said}");
    assert_eq!(tree_of(&site, "https://blog.example/?p=4").await, "Ann: one\ntwo, -:  [Cy: y]");
    assert_eq!(tree_of(&site, "https://blog.example/?p=6").await, "Bo & Co: the same id");
    assert_eq!(each(&site.reader().all("/discussions").await, "title"), json!(["Q&A", "Q&A"]));
    let own = site.reader().get("/thread?key=https://blog.example/?p=4").await["items"][0].clone();
    assert_eq!(own["creation_date"], "2019-05-05T10:00:00Z");
    site.person("ann").edit(text(&own["id"]), "mine").await.expect(200);
    let future = story([post(1, 1, 0, "Al", "early", "<createdAt>2999-01-01</createdAt>")]);
    site.import(future).await.unwrap();
    let list = format!("/discussions/{}/comments", discussion_of(&site, "/story").await);
    assert!(
        time(&site.person("ann").write(&list, "now").await.expect(201)["creation_date"])
            <= jiff::Timestamp::now()
    );
    assert!(!site.export().await.to_lowercase().contains("mail.example"));
}

#[tokio::test]
async fn an_export_that_is_cut_short_or_of_another_kind_leaves_nothing() {
    let site = Site::on("sqlite", json!({})).await;
    let whole = story(exports::conversation(1, 1, 5000, 0.5));
    let (packed, lines) =
        (gzipped(&whole), whole.split_inclusive('\n').take(4000).collect::<String>());
    for (export, cause) in [
        (lines.as_bytes(), "line 4001: the export is cut short"),
        (&lines.as_bytes()[..lines.len() - 200], "line 4000: the export is cut short"),
        (&packed[..packed.len() / 2], "line "),
        (&packed[..packed.len() - 3], "line "),
        (b"<rss><channel><item/></channel></rss>", "no export of"),
        (b"{\"comments\": []}", "no export of"),
        (b"id,text\n1,a\n", "no export of"),
        (b"", "no export of"),
        (story(["<a>".repeat(100_000)]).as_bytes(), "nested over 32"),
    ] {
        let said = site.import(export).await.unwrap_err();
        assert!(said.contains(cause), "{cause}: {said}");
    }
    assert!(site.reader().all("/discussions").await.is_empty());
}
