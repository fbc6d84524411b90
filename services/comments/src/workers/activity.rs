//! Moves the `last_update_date` of all comments above a new one.

use std::collections::HashMap;

use graff_messaging::{Context, Failure, ObserveAll, Work};

use crate::messages::Published;
use crate::store::{Discussion, Store};

pub struct Activity;

impl ObserveAll<Published, Store> for Activity {
    async fn observe_all(
        &self,
        work: &mut Work<Store>,
        mut events: Vec<(Context, Published)>,
    ) -> Result<(), Failure> {
        // The post itself has moved the parent's.
        events.retain(|(_, it)| it.depth > 2);
        // One climb from a later reply does the work of its parent's.
        let replied: HashMap<_, _> =
            events.iter().filter_map(|(_, it)| Some((it.parent?, it.time))).collect();
        events.retain(|(_, it)| replied.get(&it.id).is_none_or(|time| *time < it.time));
        events.sort_by_key(|(_, it)| std::cmp::Reverse(it.time));
        let session = work.transaction()?;
        session.lock::<Discussion>(events.iter().map(|(_, it)| it.discussion).collect()).await?;
        for (_, event) in events {
            session.touch_ancestors(event.id, event.time).await?;
        }
        Ok(())
    }
}
