//! Makes the patches that shelves could use, one at a time.

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use graff_runtime::causes;
use qbsdiff::{Bsdiff, ParallelScheme};

use super::shelf::Patch;
use super::state::State;
use super::sync::Drafts;
use super::{Origin, blocking};
use crate::archive::Files;
use crate::blob::{Blob, Encoding, Form, Hash};
use crate::catalogue::ShelfKey;
use crate::content;

/// bsdiff takes about six times its input in memory.
const LARGEST_BUNDLE: usize = 48 << 20;

impl Origin {
    pub(super) async fn make_patches(self: Arc<Self>) {
        let (mut news, mut change) = (self.news.subscribe(), 0);
        loop {
            let next = {
                let state = self.state.lock();
                let next = state.listings.since(change).next();
                next.and_then(|(change, key)| Some((change, state.shelves.get(key)?.clone())))
            };
            let Some((last, shelf)) = next else {
                let _origin_outlives_this = news.changed().await;
                continue;
            };
            change = last;
            let made =
                |pair: &(Hash, Hash)| shelf.patches.iter().any(|it| (it.base, it.target) == *pair);
            let Some((base, target)) = shelf.useful_patches().into_iter().find(|pair| !made(pair))
            else {
                continue;
            };
            // A patch changes its shelf, which then comes round again for the next.
            let outcome = self.make_patch(shelf.key.clone(), base, target).await;
            if outcome.is_err() {
                self.state.lock().listings.touch(&shelf.key);
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            self.note("making patches", outcome);
        }
    }

    async fn make_patch(
        self: &Arc<Self>,
        key: ShelfKey,
        base: Hash,
        target: Hash,
    ) -> Result<(), String> {
        let expo = matches!(key, ShelfKey::Expo(_));
        let read =
            async |hash: Hash| self.storage.read(hash.into()).await.map_err(|error| causes(&error));
        let (from, to) = (read(base).await?, read(target).await?);
        let whole = Form {
            hash: target,
            encoding: if expo { Encoding::Brotli } else { Encoding::Identity },
        };
        let whole = self.storage.size(whole).await.map_err(|error| causes(&error))?.unwrap_or(0);
        let patch =
            blocking(move || if expo { bsdiff(&from, &to) } else { zip_diff(from, to) }).await?;
        let patch = patch.map_err(|error| error.to_string())?;
        // Beside a bundle of a few bytes any patch is large, and none does harm.
        let patch = patch.filter(|patch| (patch.len() as u64) < whole.max(4 << 10));

        let _unnamed = self.unnamed_blobs.read().await;
        let blob = patch.as_deref().map(Blob::of);
        if let Some((blob, patch)) = blob.zip(patch) {
            self.keep(blob.hash.into(), move || Ok(patch)).await?;
        }
        let record = move |state: &State| {
            let mut drafts = Drafts::default();
            drafts.of(state, &key).patches.push(Patch { base, target, blob, whole });
            drafts.finish::<Infallible>()
        };
        self.write(record).await.map(drop)
    }
}

fn bsdiff(from: &[u8], to: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if from.len().max(to.len()) > LARGEST_BUNDLE || from.is_empty() {
        return Ok(None);
    }
    let mut patch = Vec::new();
    Bsdiff::new(from, to).parallel_scheme(ParallelScheme::Never).compare(&mut patch)?;
    Ok(Some(patch))
}

fn zip_diff(from: Bytes, to: Bytes) -> io::Result<Option<Vec<u8>>> {
    let diff =
        || content::diff(&Files::unpack(Cursor::new(from))?, Files::unpack(Cursor::new(to))?);
    match diff() {
        Err(crate::archive::Error::Spool(error)) => Err(error),
        diff => Ok(diff.ok()),
    }
}
