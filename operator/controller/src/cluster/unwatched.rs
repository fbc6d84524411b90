//! Finds the children that are not cached, because a cluster may not know their kinds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::DynamicObject;

use super::Error;
use super::writer::Writer;
use crate::children::{Children, Owner, Slot};

/// For one that is wanted and exists.
const RECHECK: Duration = Duration::from_secs(5);

/// What was last found of each, and when.
#[derive(Default)]
pub struct Unwatched(BTreeMap<Slot, (Option<Arc<DynamicObject>>, Instant)>);

impl Unwatched {
    /// Each slot comes with whether it is wanted.
    pub async fn observe(
        &mut self,
        owner: &Owner,
        slots: Vec<(Slot, bool)>,
        children: &mut Children,
        writer: &Writer,
    ) -> Result<(), Error> {
        for (slot, is_wanted) in slots {
            let known = self.0.remove(&slot).filter(|(found, at)| match found {
                Some(_) => is_wanted && at.elapsed() < RECHECK,
                None => !is_wanted,
            });
            let (found, at) = match known {
                Some(known) => known,
                None => {
                    let found = writer.get(owner, slot.kind, &owner.name_of(slot.part)).await?;
                    (found.filter(|it| owner.owns(slot, it)).map(Arc::new), Instant::now())
                }
            };
            children.extend(found.clone().map(|it| (slot, it)));
            // One that is wanted and missing is about to be made.
            if found.is_some() || !is_wanted {
                self.0.insert(slot, (found, at));
            }
        }
        Ok(())
    }
}
