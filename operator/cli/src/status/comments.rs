//! A CommentCluster, in words.

use graff_api::comments::CommentCluster;
use indicatif::HumanBytes;

use super::{labelled, rollout};

pub fn describe(site: CommentCluster) -> String {
    let status = site.status.unwrap_or_default();
    labelled([
        ("URL:", status.url),
        (
            "Store:",
            status.store.map(|it| {
                format!("{}{}", it.engine, if it.holds_data { "" } else { ", still empty" })
            }),
        ),
        (
            "Backup:",
            status.backup.map(|it| format!("{}, {}", it.path, HumanBytes(it.bytes.unsigned_abs()))),
        ),
        (
            "Dead letters:",
            status.dead_letters.map(|count| format!("{count}; see `graff flows dead`")),
        ),
        (
            "API:",
            status.rollout.as_ref().filter(|it| it.revision != it.stable_revision).map(rollout),
        ),
    ])
}
