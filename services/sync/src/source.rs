//! All reading of MongoDB.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::TryStreamExt;
use mongodb::bson::raw::{RawDocument, RawDocumentBuf};
use mongodb::bson::{Bson, Document, Timestamp, doc};
use mongodb::options::{ClientOptions, Hint, ReadConcern, ReadPreference};
use mongodb::results::CollectionType;
use mongodb::{Client, ClientSession, Database};

use crate::fault::in_time;
use crate::mapping::{Key, Survey};
use crate::{Fault, Reason};

/// About how many bytes of documents are held at once, by each reader.
const BATCH: usize = 1 << 20;
const MOST_IN_A_BATCH: usize = 2048;

#[derive(Clone)]
pub struct Source {
    pub database: Database,
    /// With a change stream, only what a majority has is read: nothing else is ever announced.
    concern: ReadConcern,
}

/// The documents from `from` up to `before`, in the order of `_id` across all its types.
pub struct Pages {
    pub collection: String,
    pub from: Option<Bson>,
    /// Whether `from` itself has been read.
    pub after: bool,
    pub before: Option<Bson>,
    pub done: bool,
    /// How many documents made a batch last time.
    pub size: usize,
}

impl Pages {
    pub fn of(collection: &str) -> Self {
        Self {
            collection: collection.into(),
            from: None,
            after: false,
            before: None,
            done: false,
            size: 16,
        }
    }
}

pub fn id_of(document: &RawDocument) -> Option<Bson> {
    document.get("_id").ok()??.try_into().ok()
}

fn read<T>(
    work: impl Future<Output = mongodb::error::Result<T>>,
) -> impl Future<Output = Result<T, Fault>> {
    in_time(Reason::SourceUnreachable, async { Ok(work.await?) })
}

impl Source {
    pub async fn open(url: &str, streamed: bool) -> Result<Self, Fault> {
        let mut options = ClientOptions::parse(url.trim()).await?;
        options.app_name = Some("graff".into());
        options.server_selection_timeout.get_or_insert(Duration::from_secs(3));
        // A secondary could answer with less than the stream has already told.
        options.selection_criteria = Some(ReadPreference::Primary.into());
        let unnamed = || {
            Reason::InvalidUrl.because(
                "spec.sync.source: the URL must name the database, as in mongodb://HOST/DATABASE",
            )
        };
        let database = Client::with_options(options)?.default_database().ok_or_else(unnamed)?;
        Ok(Self {
            database,
            concern: if streamed { ReadConcern::majority() } else { ReadConcern::local() },
        })
    }

    /// The time of the last write, where the server keeps an oplog.
    pub async fn now(&self) -> Result<Option<Timestamp>, Fault> {
        let hello = read(self.database.run_command(doc! {"isMaster": 1}).into_future()).await?;
        let written = hello
            .get_document("lastWrite")
            .and_then(|it| it.get_document("opTime")?.get_timestamp("ts"));
        Ok(written.or_else(|_| hello.get_timestamp("operationTime")).ok())
    }

    /// Each one's UUID, or None for a view or a time series.
    pub async fn collections(
        &self,
        only: Option<&str>,
    ) -> Result<BTreeMap<String, Option<String>>, Fault> {
        let filter = only.map_or(doc! {}, |name| doc! {"name": name});
        let all: Vec<_> = read(async {
            self.database.list_collections().filter(filter).await?.try_collect().await
        })
        .await?;
        let uuid = |it: &mongodb::results::CollectionSpecification| {
            (it.collection_type == CollectionType::Collection).then(|| {
                it.info.uuid.as_ref().map(|uuid| hex::encode(&uuid.bytes)).unwrap_or_default()
            })
        };
        Ok(all.iter().map(|it| (it.name.clone(), uuid(it))).collect())
    }

    fn collection(&self, name: &str) -> mongodb::Collection<RawDocumentBuf> {
        self.database.collection(name)
    }

    pub async fn estimate(&self, collection: &str) -> Result<u64, Fault> {
        read(self.collection(collection).estimated_document_count().into_future()).await
    }

    pub async fn indexes(&self, collection: &str) -> Result<Vec<Document>, Fault> {
        let list = async {
            self.database
                .run_cursor_command(doc! {"listIndexes": collection})
                .await?
                .try_collect()
                .await
        };
        read(list).await
    }

    /// Of a thousand documents at random, or of all where that is not many more.
    pub async fn sample(&self, collection: &str) -> Result<Survey, Fault> {
        let stages =
            (self.estimate(collection).await? > 25_000).then(|| doc! {"$sample": {"size": 1000}});
        read(async {
            let (mut survey, mut cursor) = (
                Survey::default(),
                self.collection(collection).aggregate(stages).batch_size(100).await?,
            );
            while cursor.advance().await? {
                survey.add(cursor.current());
            }
            Ok(survey)
        })
        .await
    }

    /// The id that is `distance` documents past `from`. It walks the index, since a sample can miss half of a collection.
    pub async fn id_past(
        &self,
        collection: &str,
        from: Option<&Bson>,
        distance: u64,
    ) -> Result<Option<Bson>, Fault> {
        let (collection, by_id) = (self.collection(collection), doc! {"_id": 1});
        let find = collection
            .find_one(doc! {})
            .hint(Hint::Keys(by_id.clone()))
            .sort(by_id.clone())
            .projection(by_id)
            .skip(distance);
        let find = from.into_iter().fold(find, |find, id| find.min(doc! {"_id": id}));
        Ok(read(find.into_future()).await?.and_then(|it| id_of(&it)))
    }

    /// A session that reads nothing older than `time`, whichever server has become the primary.
    async fn session(&self, time: Option<Timestamp>) -> mongodb::error::Result<ClientSession> {
        let mut session =
            self.database.client().start_session().causal_consistency(time.is_some()).await?;
        time.into_iter().for_each(|time| session.advance_operation_time(time));
        Ok(session)
    }

    /// The next batch, of at most `most` documents. `min` follows the index, where `$gt` would keep to one type.
    pub async fn page(
        &self,
        pages: &mut Pages,
        most: usize,
        time: Option<Timestamp>,
    ) -> Result<Vec<RawDocumentBuf>, Fault> {
        let (bound, limit) =
            (|id: &Option<Bson>| id.clone().map(|id| doc! {"_id": id}), pages.size.min(most) + 1);
        let known = pages.from.as_ref().filter(|_| pages.after).and_then(Key::of_value);
        let (mut documents, mut bytes, mut count) = (Vec::new(), 0, 0);
        let collection = self.collection(&pages.collection);
        let ended = read(async {
            let mut session = self.session(time).await?;
            let find = collection
                .find(doc! {})
                .hint(Hint::Keys(doc! {"_id": 1}))
                .sort(doc! {"_id": 1})
                .read_concern(self.concern.clone());
            let find = bound(&pages.from).into_iter().fold(find, |find, min| find.min(min));
            let find = bound(&pages.before).into_iter().fold(find, |find, max| find.max(max));
            let mut cursor =
                find.limit(limit as i64).batch_size(limit as u32 + 1).session(&mut session).await?;
            while bytes < 2 * BATCH {
                if !cursor.advance(&mut session).await? {
                    return Ok(count < limit);
                }
                count += 1;
                if count > 1
                    || known.is_none()
                    || cursor.current().get("_id").ok().flatten().map(Key::of) != known
                {
                    bytes += cursor.current().as_bytes().len();
                    documents.push(cursor.current().to_owned());
                }
            }
            Ok(false)
        });
        pages.done = ended.await?;
        // A scan from a `min` ends before MaxKey, which can be an id too.
        if pages.done && pages.from.is_some() && pages.before.is_none() {
            documents.extend(
                self.find(&pages.collection, &[Bson::MaxKey], true, time).await?.next().await?,
            );
        }
        if let Some(last) = documents.iter().rev().find_map(|it| id_of(it)) {
            (pages.from, pages.after) = (Some(last), true);
            pages.size = (BATCH * documents.len() / bytes.max(1)).clamp(1, MOST_IN_A_BATCH);
        } else if !pages.done {
            // No id in it could be read, so the next has to reach further.
            pages.size *= 2;
        }
        Ok(documents)
    }

    /// Those of `ids` that exist, as they are at `time` or later.
    pub async fn find(
        &self,
        collection: &str,
        ids: &[Bson],
        whole: bool,
        time: Option<Timestamp>,
    ) -> Result<Found, Fault> {
        read(async {
            let (collection, mut session) =
                (self.collection(collection), self.session(time).await?);
            let find =
                collection.find(doc! {"_id": {"$in": ids}}).read_concern(self.concern.clone());
            let find = if whole { find } else { find.projection(doc! {"_id": 1}) };
            Ok(Found {
                cursor: find.batch_size(ids.len() as u32 + 1).session(&mut session).await?,
                session,
            })
        })
        .await
    }
}

pub struct Found {
    cursor: mongodb::SessionCursor<RawDocumentBuf>,
    session: ClientSession,
}

impl Found {
    /// Empty at the end.
    pub async fn next(&mut self) -> Result<Vec<RawDocumentBuf>, Fault> {
        read(async {
            let (mut documents, mut bytes) = (Vec::new(), 0);
            while bytes < 2 * BATCH && self.cursor.advance(&mut self.session).await? {
                bytes += self.cursor.current().as_bytes().len();
                documents.push(self.cursor.current().to_owned());
            }
            Ok(documents)
        })
        .await
    }
}
