//! Pages that are read often are served from memory, and readers of the same page share one query.
//!
//! A copy is read again before it is a second old, whatever this process has heard, since a message can be lost. What
//! it hears of a write only ends a copy sooner. Times are those of [`clock`].

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::fast::RandomState;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use graff_runtime::clock;
use graff_runtime::trace::Span;
use http::HeaderValue;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Site;
use crate::config::Hot;
use crate::problem::{Outcome, Problem};

const FRESH: u64 = 750_000;
/// How long a reader waits for the store before an older copy will do.
const PATIENCE: Duration = Duration::from_secs(1);
const CAPACITY: u64 = 64 << 20;
/// Pages and discussions that share a slot are only kept, or read again, sooner than they had to be.
const COUNTERS: usize = 1 << 16;
const MARKS: usize = 1 << 12;

pub struct Page {
    pub body: Bytes,
    pub etag: HeaderValue,
    gzipped: OnceLock<Bytes>,
    /// None if any write may change it.
    discussion: Option<Uuid>,
}

impl Page {
    pub fn new(body: impl Into<Bytes>, discussion: Option<Uuid>) -> Self {
        let body = body.into();
        let etag = format!("W/\"{:016x}\"", siphasher::sip::SipHasher13::new().hash(&body));
        Self {
            body,
            etag: etag.try_into().expect("it is ASCII"),
            gzipped: OnceLock::new(),
            discussion,
        }
    }

    pub fn json(value: &impl serde::Serialize, discussion: Option<Uuid>) -> Self {
        Self::new(serde_json::to_vec(value).expect("a view has string keys"), discussion)
    }

    pub fn gzipped(&self) -> Bytes {
        self.gzipped.get_or_init(|| crate::archive::gzip(&self.body, 4).into()).clone()
    }
}

/// With when its query began.
type Copy<T> = (u64, T);
type Flight = Shared<BoxFuture<'static, Copy<Outcome<Arc<Page>>>>>;

pub struct Cache {
    pages: moka::sync::Cache<Box<str>, Copy<Arc<Page>>, RandomState>,
    flights: Mutex<HashMap<Box<str>, Flight, RandomState>>,
    hasher: RandomState,
    /// The window's number, and the reads in it.
    reads: Box<[AtomicU64]>,
    /// When a discussion was last written to, when any was, and when all were.
    written: Box<[AtomicU64]>,
    any: AtomicU64,
    all: AtomicU64,
}

/// What a reader needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Recent,
    /// The same, for a page that many will ask for at once.
    Kept,
    /// From after its request.
    Latest,
}

impl Default for Cache {
    fn default() -> Self {
        let zeroes = |count| std::iter::repeat_with(AtomicU64::default).take(count).collect();
        let weight = |key: &str, page: &Page| {
            (key.len() + page.body.len() * 4 / 3 + 512).try_into().unwrap_or(u32::MAX)
        };
        let pages = moka::sync::Cache::<Box<str>, Copy<Arc<Page>>>::builder()
            .max_capacity(CAPACITY)
            .time_to_idle(Duration::from_mins(10));
        Self {
            pages: pages
                .weigher(move |key, copy| weight(key, &copy.1))
                .build_with_hasher(RandomState::default()),
            flights: Mutex::default(),
            hasher: RandomState::default(),
            reads: zeroes(COUNTERS),
            written: zeroes(MARKS),
            any: 0.into(),
            all: 0.into(),
        }
    }
}

impl Cache {
    fn mark(&self, discussion: Uuid) -> &AtomicU64 {
        &self.written[self.hasher.hash_one(discussion) as usize % MARKS]
    }

    /// A write has committed to this discussion, or to what all of them show.
    pub fn note_write(&self, discussion: Option<Uuid>) {
        let now = clock::now();
        discussion.map_or(&self.all, |id| self.mark(id)).fetch_max(now, SeqCst);
        self.any.fetch_max(now, SeqCst);
    }

    fn is_unwritten(&self, began: u64, discussion: Option<Uuid>) -> bool {
        began
            > discussion
                .map_or(&self.any, |id| self.mark(id))
                .load(SeqCst)
                .max(self.all.load(SeqCst))
    }

    /// Counts a read.
    fn is_hot(&self, key: &str, hot: Hot, now: u64) -> bool {
        let start = (now / (hot.window.as_micros() as u64).max(1)) << 32;
        let counter = &self.reads[self.hasher.hash_one(key) as usize % COUNTERS];
        if counter.load(Relaxed) >> 32 != start >> 32 {
            counter.store(start, Relaxed);
        }
        counter.fetch_add(1, Relaxed) as u32 >= hot.threshold
    }

    /// The copy of `key`, if it may be served as it is.
    pub fn fresh(&self, key: &str) -> Option<Arc<Page>> {
        let (began, page) = self.pages.get(key)?;
        (clock::now() < began + FRESH && self.is_unwritten(began, page.discussion)).then_some(page)
    }
}

impl Site {
    /// The page `key`, and whether it is hot.
    pub(crate) async fn page<F>(
        self: &Arc<Self>,
        key: &str,
        need: Need,
        load: impl Fn(Arc<Self>) -> F,
    ) -> Outcome<(Arc<Page>, bool)>
    where
        F: Future<Output = Outcome<Page>> + Send + 'static,
    {
        let (cache, hot, arrival) = (&self.cache, self.settings().hot, clock::now());
        if let Some(page) = cache.fresh(key).filter(|_| need != Need::Latest && !hot.ttl.is_zero())
        {
            self.metrics.cache_hits.inc();
            return Ok((page, true));
        }
        let kept =
            cache.pages.get(key).filter(|(began, _)| arrival < began + hot.ttl.as_micros() as u64);
        let is_hot = !hot.ttl.is_zero()
            && (kept.is_some() || need == Need::Kept || cache.is_hot(key, hot, arrival));
        let spare = || {
            kept.clone().filter(|(began, page)| {
                need != Need::Latest && cache.is_unwritten(*began, page.discussion)
            })
        };
        loop {
            let flight = self.flight(key, is_hot, &load);
            let (began, outcome) = match spare() {
                None => flight.await,
                Some(_) => tokio::time::timeout(PATIENCE, flight)
                    .await
                    .unwrap_or((arrival, Err(crate::store::Error::Late.into()))),
            };
            // A query that was under way may have missed a write that this reader knows of.
            let discussion = outcome.as_ref().ok().and_then(|page| page.discussion);
            let is_recent = need != Need::Latest
                && arrival < began + FRESH
                && cache.is_unwritten(began, discussion);
            match outcome {
                Err(problem) if problem.is_outage() => {
                    return spare().map(|(_, page)| (page, true)).ok_or(problem);
                }
                _ if began >= arrival || is_recent => return outcome.map(|page| (page, is_hot)),
                _ => {}
            }
        }
    }

    /// The query for `key` that is under way, or a new one.
    fn flight<F>(self: &Arc<Self>, key: &str, keep: bool, load: &impl Fn(Arc<Self>) -> F) -> Flight
    where
        F: Future<Output = Outcome<Page>> + Send + 'static,
    {
        let mut flights = self.cache.flights.lock();
        if let Some(flight) = flights.get(key) {
            return flight.clone();
        }
        let (site, own, load) = (self.clone(), Box::<str>::from(key), Box::pin(load(self.clone())));
        // It goes on if its first reader leaves.
        let query = tokio::spawn(Span::current().around(async move {
            let began = clock::now();
            site.metrics.page_loads.inc();
            let outcome = match site.store.gate.admit() {
                Ok(_ticket) => std::panic::AssertUnwindSafe(load)
                    .catch_unwind()
                    .await
                    .unwrap_or_else(|_| Err(lost()))
                    .map(Arc::new),
                Err(error) => Err(error.into()),
            };
            match &outcome {
                Ok(page) if keep => site.cache.pages.insert(own.clone(), (began, page.clone())),
                Err(problem) if keep && !problem.is_outage() => site.cache.pages.invalidate(&own),
                _ => {}
            }
            site.cache.flights.lock().remove(&own);
            (began, outcome)
        }));
        let flight =
            query.map(|joined| joined.unwrap_or_else(|_| (0, Err(lost())))).boxed().shared();
        flights.insert(key.into(), flight.clone());
        flight
    }
}

fn lost() -> Problem {
    Problem::unavailable("the page could not be read")
}
