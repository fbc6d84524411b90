//! Where blobs are kept: a folder, or a bucket.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use crate::blob::{Encoding, Form};
use crate::source::{self, Credentials, Reach};

pub use object_store::Error;

/// Where an edge asks the origin for a [`Piece`].
pub const PATH: &str = "/blob";
/// Fits an admin message.
pub const PIECE: u64 = 4 << 20;

/// The answer is at most [`PIECE`] bytes in base64, or null for an unknown blob.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub form: Form,
    pub start: u64,
}

#[derive(Clone, Debug)]
pub struct Storage {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    folder: Option<Arc<std::path::Path>>,
}

impl Storage {
    pub fn folder(folder: &std::path::Path) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let store = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true);
        Ok(Self { store: Arc::new(store), prefix: Path::default(), folder: Some(folder.into()) })
    }

    pub fn bucket(url: &str) -> Result<Self, source::Error> {
        let (store, prefix) = source::s3::open(url, &Credentials::default(), Reach::Local)?;
        Ok(Self { store: Arc::new(store), prefix, folder: None })
    }

    pub fn into_parts(self) -> (Arc<dyn ObjectStore>, Path) {
        (self.store, self.prefix)
    }

    /// Each database has a folder of its own, so that none collects another's blobs.
    pub fn within(&self, folder: &str) -> Self {
        Self { prefix: self.prefix.clone().join(folder), ..self.clone() }
    }

    /// Whether `bytes` more leave a folder's volume its reserve.
    pub fn has_room(&self, bytes: usize) -> bool {
        self.folder.as_ref().is_none_or(|folder| graff_sql::volume::has_room(folder, bytes as u64))
    }

    fn path(&self, form: Form) -> Path {
        self.prefix.clone().join(form.to_string())
    }

    pub async fn put(&self, form: Form, bytes: impl Into<Bytes>) -> Result<(), Error> {
        self.store.put(&self.path(form), bytes.into().into()).await.map(drop)
    }

    pub async fn size(&self, form: Form) -> Result<Option<u64>, Error> {
        Ok(found(self.store.head(&self.path(form)).await)?.map(|meta| meta.size))
    }

    pub async fn get(&self, form: Form) -> Result<Option<GetResult>, Error> {
        found(self.store.get_opts(&self.path(form), GetOptions::default()).await)
    }

    pub async fn read(&self, form: Form) -> Result<Bytes, Error> {
        self.store.get(&self.path(form)).await?.bytes().await
    }

    pub async fn piece(&self, Piece { form, start }: Piece) -> Result<Option<Bytes>, Error> {
        match self.size(form).await? {
            Some(size) if start < size => self
                .store
                .get_range(&self.path(form), start..size.min(start + PIECE))
                .await
                .map(Some),
            size => Ok(size.map(|_| Bytes::new())),
        }
    }

    pub async fn delete(&self, form: Form) -> Result<(), Error> {
        found(self.store.delete(&self.path(form)).await).map(drop)
    }

    pub async fn list(&self) -> Result<Vec<Form>, Error> {
        let form = |object: ObjectMeta| async move {
            let name = object.location.filename().unwrap_or_default();
            let (hash, token) =
                name.split_once('.').map_or((name, None), |(hash, token)| (hash, Some(token)));
            let encoding = Encoding::ALL.into_iter().find(|encoding| encoding.token() == token);
            Ok(hash.parse().ok().zip(encoding).map(|(hash, encoding)| Form { hash, encoding }))
        };
        self.store.list(Some(&self.prefix)).try_filter_map(form).try_collect().await
    }
}

fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
