//! WordPress's export (WXR): each post with its comments inside.

use std::io::BufRead;

use super::authors::Author;
use super::stage::{Article, Entry, Stage};
use super::xml::{Fields, Xml};
use super::{Remark, Unreadable};
use crate::store::State;

pub fn read(
    xml: &mut Xml<impl BufRead>,
    stage: &mut Stage,
    remark: Remark<'_>,
) -> Result<(), Unreadable> {
    // A plain feed has the same outline, and no comments.
    if !xml.has_attribute("xmlns:wp") {
        return Err(Unreadable::Kind);
    }
    let mut items = 0_u64;
    while xml.child()?.is_some() {
        while let Some(name) = xml.child()? {
            items += 1;
            if name == "item" {
                item(xml, &items.to_string(), stage, remark)?
            } else {
                drop(xml.fields()?)
            }
        }
    }
    Ok(())
}

fn item(
    xml: &mut Xml<impl BufRead>,
    id: &str,
    stage: &mut Stage,
    remark: Remark<'_>,
) -> Result<(), Unreadable> {
    let mut it = Fields::default();
    while let Some(name) = xml.child()? {
        match &*name {
            "wp:comment" => comment(&xml.fields()?, id, stage, remark)?,
            "wp:postmeta" | "content:encoded" => drop(xml.fields()?),
            _ => xml.read_into(&name, &mut it)?,
        }
    }
    // Reads are public here, so comments that were not must not become so.
    let is_hidden = !["", "publish", "inherit"].contains(&it.get("wp:status"))
        || !it.get("wp:post_password").is_empty();
    let (time, is_locked) = (
        it.time("wp:post_date_gmt").or(it.time("pubDate")),
        it.get("wp:comment_status") == "closed",
    );
    stage.article(
        id,
        Article { key: it.get("link"), title: it.get("title"), time, is_locked, is_hidden },
    )
}

fn comment(
    it: &Fields,
    article: &str,
    stage: &mut Stage,
    remark: Remark<'_>,
) -> Result<(), Unreadable> {
    let id = it.get("wp:comment_id");
    // Plug-ins keep private notes as comments of their own types.
    if !["", "comment", "review", "pingback", "trackback"].contains(&it.get("wp:comment_type")) {
        remark(format!("comment {id} is left out: it has the type {}", it.get("wp:comment_type")));
        return Ok(());
    }
    let state = match &*it.get("wp:comment_approved").to_ascii_lowercase() {
        "1" | "" | "approve" | "approved" => State::Visible,
        "trash" | "post-trashed" => State::Deleted,
        "spam" => State::Removed,
        _ => State::Held,
    };
    let [account, parent] = ["wp:comment_user_id", "wp:comment_parent"]
        .map(|path| Some(it.get(path)).filter(|it| *it != "0").unwrap_or_default());
    let author = Author {
        account,
        email: it.get("wp:comment_author_email"),
        name: it.get("wp:comment_author"),
    };
    let time = it.time("wp:comment_date_gmt").or(it.time("wp:comment_date"));
    stage.entry(
        Entry { id, article, parent, state, author, time, html: it.get("wp:comment_content") },
        remark,
    )
}
