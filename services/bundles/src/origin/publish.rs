//! From a wish to a release: check it, fetch its artifact, store the blobs, and put it on its shelf.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use graff_runtime::causes;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::protocol::{Progress, Stall, StallReason, VOLUME_FULL, Wish};
use super::shelf::{Pen, Stock};
use super::state::State;
use super::sync::Drafts;
use super::{Origin, blocking};
use crate::archive::Files;
use crate::blob::{Encoding, Form, Hash, is_compressed};
use crate::catalogue::ShelfKey;
use crate::content::{self, Checked, Content, Protocol};
use crate::source::{self, Reach};

/// A slow host holds up no other.
const FETCHES_FROM_A_HOST: usize = 8;
/// A listing travels whole, in one admin message.
const HEAVIEST_LISTING: usize = 6 << 20;
const LONGEST_FETCH: Duration = Duration::from_secs(20 * 60);

fn store_failed(cause: String) -> Stall {
    let is_full = cause.contains(VOLUME_FULL);
    if is_full { StallReason::VolumeFull } else { StallReason::StoreUnavailable }.because(cause)
}

impl Origin {
    /// Tries until the wish is met.
    pub(super) async fn pursue(self: Arc<Self>, wish: Arc<Wish>, fingerprint: String) {
        for attempt in 0.. {
            let outcome = self.publish(&wish).await;
            let progress = outcome.clone().map_or_else(Progress::Stalled, |()| Progress::Done);
            {
                let state = &mut *self.state.lock();
                let pursuit =
                    state.pursuits.get_mut(&wish.line).filter(|it| it.fingerprint == fingerprint);
                if let Some(pursuit) = pursuit.filter(|it| it.progress != progress) {
                    pursuit.progress = progress;
                    state.reports.touch(&wish.line);
                }
            }
            let longest = match outcome.map_err(|stall| stall.reason) {
                Ok(()) | Err(StallReason::InvalidSpec) => return,
                Err(StallReason::DigestMismatch | StallReason::InvalidArtifact) => 600,
                Err(StallReason::Conflict | StallReason::HistoryLost) => 4,
                Err(_) => 30,
            };
            tokio::time::sleep(Duration::from_secs(longest.min(1 << attempt.min(10)))).await;
        }
    }

    async fn publish(self: &Arc<Self>, wish: &Arc<Wish>) -> Result<(), Stall> {
        let unusable =
            |error| StallReason::InvalidSpec.because(format!("spec.expo.signingKey: {error}"));
        let pen = wish.signing.as_ref().map(Pen::new).transpose().map_err(unusable)?;
        let (stock, reach) = {
            let state = self.state.lock();
            check_claims(&state, wish)?;
            let stock = state.shelves.get(&wish.shelf).and_then(|shelf| shelf.stock(wish));
            (stock, state.server.settings.as_ref().map_or(Reach::Remote, |it| it.reach))
        };
        let (stock, _unnamed) = match stock {
            Some(stock) if !self.is_lost(&stock.content).await => (stock, None),
            _ => {
                let archive = self.fetch(wish, reach).await?;
                let _turn = self.unpacking.acquire().await;
                let unnamed = self.unnamed_blobs.read().await;
                (self.take_in(wish, archive).await?, Some(unnamed))
            }
        };
        let wish = wish.clone();
        let shelve = move |state: &State| {
            if !state.pursuits.get(&wish.line).is_some_and(|it| Arc::ptr_eq(&it.wish, &wish)) {
                return Ok(Vec::new());
            }
            check_claims(state, &wish)?;
            let (mut drafts, now) = (Drafts::default(), Timestamp::now());
            if let Some(before) = state.homes.get(&wish.line).filter(|key| **key != wish.shelf) {
                drafts.of(state, before).retire(&wish.line, now);
            }
            let shelf = drafts.of(state, &wish.shelf);
            shelf.want(&wish, stock, pen.as_ref().map(Pen::signer), now)?;
            shelf.render(pen.as_ref(), &state.head().unwrap_or_default().blob_url);
            shelf.prune();
            if shelf.listing().weight() > HEAVIEST_LISTING {
                let message = "spec.artifact: with it, the manifests of this channel would be over 6 MiB; list fewer assets";
                return Err(StallReason::InvalidArtifact.because(message));
            }
            drafts.finish()
        };
        self.write(shelve).await.map_err(store_failed)?
    }

    /// Whether the storage is known to lack `content`, as a new one does. A rollback must not wait for it.
    async fn is_lost(&self, content: &Content) -> bool {
        let Some(hash) = content.blobs().next() else { return false };
        matches!(
            tokio::time::timeout(Duration::from_millis(500), self.storage.size(hash.into())).await,
            Ok(Ok(None))
        )
    }

    async fn fetch(&self, wish: &Wish, reach: Reach) -> Result<std::fs::File, Stall> {
        let host = {
            let mut hosts = self.fetches.lock();
            hosts.retain(|_, turns| turns.strong_count() > 0);
            let known = hosts.entry(wish.source.host()).or_default();
            let turns =
                known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(FETCHES_FROM_A_HOST)));
            *known = Arc::downgrade(&turns);
            turns
        };
        let _turn = host.acquire().await;
        let fetched =
            tokio::time::timeout(LONGEST_FETCH, wish.source.fetch(wish.digest, reach)).await;
        let late = || Err(source::Error::Unreachable("it took over 20 minutes".into()));
        fetched.unwrap_or_else(|_| late()).map_err(|error| {
            let (reason, field) = match error {
                source::Error::Url(_) => (StallReason::InvalidSpec, "url"),
                source::Error::Credentials(_) => (StallReason::InvalidSpec, "credentials"),
                source::Error::Local(_) | source::Error::File => {
                    (StallReason::SourceRefused, "url")
                }
                source::Error::Unreachable(_) | source::Error::Io(_) => {
                    (StallReason::SourceUnreachable, "url")
                }
                source::Error::TooLarge => (StallReason::InvalidArtifact, "url"),
                source::Error::Digest(_) => (StallReason::DigestMismatch, "digest"),
            };
            reason.because(format!(
                "spec.artifact.{field}: cannot use the artifact: {}",
                causes(&error)
            ))
        })
    }

    /// Checks an archive and stores its blobs.
    async fn take_in(&self, wish: &Wish, archive: std::fs::File) -> Result<Stock, Stall> {
        let protocol = match wish.shelf {
            ShelfKey::Expo(_) => Protocol::Expo,
            ShelfKey::CodePush(_) => Protocol::CodePush,
            ShelfKey::Package(_) => Protocol::Package,
        };
        let unpack = move || {
            let files = Files::unpack(archive)?;
            Ok::<_, content::Error>((content::check(protocol, &files)?, Arc::new(files)))
        };
        let unfit = |error: content::Error| {
            StallReason::InvalidArtifact.because(format!("spec.artifact: {error}"))
        };
        let (checked, files) = blocking(unpack).await.map_err(store_failed)?.map_err(unfit)?;
        let Checked { content, id, signature, zip } = checked;
        let stored = match (&content, zip) {
            (Content::Zip(blob), Some(zip)) => self.keep(blob.hash.into(), move || Ok(zip)).await,
            _ => self.keep_assets(&content, files).await,
        };
        stored.map_err(|cause| store_failed(format!("the storage: {cause}")))?;
        let runtime = (protocol == Protocol::Expo).then(|| wish.terms.audience.versions.clone());
        Ok(Stock::new(id, content, runtime.or(signature.map(|it| it.to_string()))))
    }

    async fn keep_assets(&self, content: &Content, files: Arc<Files>) -> Result<(), String> {
        let Content::Expo(export) = content else { return Ok(()) };
        let paths: HashMap<Hash, &str> =
            files.iter().map(|(path, blob)| (blob.hash, path)).collect();
        let mut forms = HashMap::new();
        for asset in export.platforms.values().flatten() {
            let encodings = &Encoding::ALL[..if is_compressed(&asset.extension) { 3 } else { 1 }];
            let path = paths.get(&asset.hash).copied().unwrap_or_default();
            forms.extend(
                encodings
                    .iter()
                    .map(|&encoding| (Form { hash: asset.hash, encoding }, path.to_owned())),
            );
        }
        let keep = |(form, path): (Form, String)| {
            let files = files.clone();
            self.keep(form, move || encode(files.read(&path)?, form.encoding))
        };
        // The blob that `is_lost` looks for goes last, and so vouches for the others.
        let last = content.blobs().next().and_then(|hash| forms.remove_entry(&hash.into()));
        futures::stream::iter(forms).map(keep).buffer_unordered(4).try_collect::<()>().await?;
        futures::stream::iter(last).then(keep).try_collect().await
    }

    /// Stores what `make` gives, unless it is there.
    pub(super) async fn keep(
        &self,
        form: Form,
        make: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static,
    ) -> Result<(), String> {
        if self.storage.size(form).await.map_err(|error| causes(&error))?.is_some() {
            return Ok(());
        }
        let bytes = Bytes::from(blocking(make).await?.map_err(|error| error.to_string())?);
        if !self.storage.has_room(bytes.len()) {
            return Err(VOLUME_FULL.into());
        }
        self.storage.put(form, bytes).await.map_err(|error| causes(&error))
    }
}

fn encode(bytes: Vec<u8>, encoding: Encoding) -> io::Result<Vec<u8>> {
    match encoding {
        Encoding::Identity => Ok(bytes),
        Encoding::Gzip => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&bytes)?;
            encoder.finish()
        }
        Encoding::Brotli => {
            // The two levels above 9 take twenty times as long.
            let settings = brotli::enc::BrotliEncoderParams {
                quality: 9,
                size_hint: bytes.len(),
                ..Default::default()
            };
            let mut encoded = Vec::new();
            brotli::BrotliCompress(&mut bytes.as_slice(), &mut encoded, &settings)?;
            Ok(encoded)
        }
    }
}

/// Whether the wish's deployment key or path alias is someone else's.
fn check_claims(state: &State, wish: &Wish) -> Result<(), Stall> {
    state.shelves.get(&wish.shelf).map_or(Ok(()), |shelf| shelf.check_owner(&wish.line))?;
    let (ShelfKey::Expo(ours), Some(_)) = (&wish.shelf, &wish.alias) else { return Ok(()) };
    for shelf in state.shelves.values() {
        let ShelfKey::Expo(theirs) = &shelf.key else { continue };
        let held = shelf
            .lines
            .iter()
            .filter(|(name, line)| line.alias == wish.alias && **name != wish.line);
        let foreign = theirs.namespace != ours.namespace;
        if held
            .into_iter()
            .any(|(name, _)| foreign || (theirs.name != ours.name && shelf.is_active(name)))
        {
            return Err(
                StallReason::Conflict.because("spec.expo.pathAlias: another app has this path")
            );
        }
    }
    Ok(())
}
