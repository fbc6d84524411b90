//! What the vitals of a site's stable API mean for its status.

use graff_api::comments::{BackupStatus, CommentClusterStatus, StoreStatus};
use graff_comments::Obstacle;
use graff_comments::admin::{StoreVitals, Vitals};

use crate::health::{Health, Level, whole_second};

fn health(obstacle: &Obstacle) -> Health {
    let level = if matches!(
        obstacle,
        Obstacle::StoreEmpty
            | Obstacle::OtherStore
            | Obstacle::VolumeFull
            | Obstacle::RestoreFailed(_)
    ) {
        Level::Stalled
    } else {
        Level::Reconciling
    };
    Health::new(level, serde_json::json!(obstacle)["reason"].as_str().unwrap_or_default(), obstacle)
}

/// Makes it the one that the site is served from.
pub fn note_store(store: StoreVitals, status: &mut CommentClusterStatus) {
    let known = status.store.as_ref().is_some_and(|known| known.id == store.id && known.holds_data);
    status.store = Some(StoreStatus {
        engine: store.engine,
        id: store.id,
        holds_data: known || store.is_used,
    });
}

pub fn note_dead_letters(vitals: &Vitals, status: &mut CommentClusterStatus) {
    if let Some(count) = vitals.dead_letters {
        status.dead_letters = (count > 0).then_some(count.cast_signed());
    }
}

/// Notes the store and the last backup, and gives what is wrong.
pub fn report(vitals: &Vitals, status: &mut CommentClusterStatus) -> Option<Health> {
    vitals
        .store
        .clone()
        .filter(|_| vitals.is_ready)
        .into_iter()
        .for_each(|store| note_store(store, status));
    note_dead_letters(vitals, status);
    if let Some((backup, time)) = vitals.backup.as_ref().and_then(|it| Some((it, it.time?))) {
        let (last_success_time, bytes) =
            (whole_second(time.timestamp()), backup.bytes.cast_signed());
        status.backup = Some(BackupStatus { last_success_time, path: backup.path.clone(), bytes });
    }
    let failure = vitals.backup.as_ref().and_then(|it| it.failure.as_ref());
    vitals
        .obstacle
        .as_ref()
        .map(health)
        .or(failure
            .map(|cause| Health::reconciling("BackupFailed", format!("spec.backup: {cause}"))))
}
