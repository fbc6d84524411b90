//! Finds the children that are not cached, because a cluster may not know their kinds.

use std::collections::BTreeSet;

use super::Error;
use super::writer::Writer;
use crate::children::{Children, Owner, Slot};

#[derive(Default)]
pub struct Unwatched {
    /// Those that are not wanted, and were not found.
    absent: BTreeSet<Slot>,
}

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
            if is_wanted || !self.absent.contains(&slot) {
                let found = writer
                    .get(owner, slot.kind, &owner.name_of(slot.part))
                    .await?
                    .filter(|it| owner.owns(slot, it));
                if found.is_none() && !is_wanted {
                    self.absent.insert(slot)
                } else {
                    self.absent.remove(&slot)
                };
                children.extend(found.map(|it| (slot, it.into())));
            }
        }
        Ok(())
    }
}
