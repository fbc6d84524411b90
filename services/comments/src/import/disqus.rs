//! Disqus's export: all threads, and then all posts.

use std::io::BufRead;

use super::authors::Author;
use super::stage::{Article, Entry, Stage};
use super::xml::Xml;
use super::{Remark, Unreadable};
use crate::store::State;

pub fn read(
    xml: &mut Xml<impl BufRead>,
    stage: &mut Stage,
    remark: Remark<'_>,
) -> Result<(), Unreadable> {
    while let Some(name) = xml.child()? {
        let it = xml.fields()?;
        let id = it.get("@dsq:id");
        if name == "thread" {
            let key = [it.get("link"), it.get("id")]
                .into_iter()
                .find(|key| !key.is_empty())
                .unwrap_or_default();
            let (title, time, is_locked) =
                (it.get("title"), it.time("createdAt"), it.is_true("isClosed"));
            stage.article(
                id,
                Article { key, title, time, is_locked, is_hidden: it.is_true("isDeleted") },
            )?;
        } else if name == "post" {
            let state = match it.get("isApproved") {
                _ if it.is_true("isDeleted") => State::Deleted,
                _ if it.is_true("isSpam") => State::Removed,
                approved if !approved.is_empty() && !it.is_true("isApproved") => State::Held,
                _ => State::Visible,
            };
            let author = Author {
                account: it.get("author/username"),
                email: it.get("author/email"),
                name: it.get("author/name"),
            };
            let (article, parent) = (it.get("thread@dsq:id"), it.get("parent@dsq:id"));
            stage.entry(
                Entry {
                    id,
                    article,
                    parent,
                    state,
                    author,
                    time: it.time("createdAt"),
                    html: it.get("message"),
                },
                remark,
            )?;
        }
    }
    Ok(())
}
