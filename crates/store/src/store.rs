//! One index's objects, and the four requests that reach them.

use std::{
    fmt::{self, Display},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload, path::Path};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sheaf_core::{Error, ErrorKind, Result};

use crate::{
    boundary::Marker,
    failure::{is_absent, is_full},
    folder::Folder,
};

const PROBE: &str = "probe";
/// Tries at one request.
pub(crate) const TRIES: u32 = 5;
/// The pause before the second try; it doubles with each one after.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// One index's prefix in a bucket, or its folder. A clone is cheap.
#[derive(Clone)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    location: Arc<str>,
    pub(crate) folder: Option<Arc<Folder>>,
    /// The last boundary marker that has been seen.
    pub(crate) marker: Arc<Mutex<Marker>>,
    random: Arc<Mutex<StdRng>>,
}

impl Store {
    /// The index in `objects`, which errors call `location`.
    pub fn new(objects: Arc<dyn ObjectStore>, location: String) -> Self {
        Self {
            objects,
            location: location.into(),
            folder: None,
            marker: Arc::default(),
            random: Arc::new(Mutex::new(StdRng::from_seed(rand::random()))),
        }
    }

    /// The same, where the objects are the files in `folder`, whose disk can fill up.
    #[must_use]
    pub fn in_folder(self, folder: PathBuf) -> Self {
        let folder = Some(Arc::new(Folder::new(folder)));
        Self { folder, ..self }
    }

    /// The same, with nonces and keys drawn from `seed`, which no other writer may share.
    #[must_use]
    pub fn seeded(self, seed: u64) -> Self {
        let random = Arc::new(Mutex::new(StdRng::seed_from_u64(seed)));
        Self { random, ..self }
    }

    /// Where it lies.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// A number that no other process or operation will draw.
    pub fn random_id(&self) -> u64 {
        self.random.lock().random()
    }

    pub(crate) fn nonce(&self) -> u128 {
        self.random.lock().random()
    }

    /// An object's full name, for messages.
    pub(crate) fn name(&self, key: impl Display) -> String {
        format!("{}/{key}", self.location.trim_end_matches('/'))
    }

    /// Proves that the store takes our writes and honours create-if-absent.
    pub async fn probe(&self) -> Result<()> {
        // The first try creates the object unless an earlier start did. The second must be refused.
        for _ in 0..2 {
            if !self.create(&PROBE.into(), "sheaf".into()).await? {
                return Ok(());
            }
        }
        Err(Error::internal(format!(
            "the store at {} does not honour create-if-absent, so two writers would lose data",
            self.location
        )))
    }

    /// The object at `key`, if there is one. The answer must begin within `patience`, however long
    /// its body takes.
    pub(crate) async fn get(&self, key: &Path, patience: Duration) -> Result<Option<Bytes>> {
        let Ok(answer) = tokio::time::timeout(patience, self.objects.get(key)).await else {
            return Err(Error::unavailable(format!(
                "the store at {} did not answer within {patience:?}",
                self.location
            )));
        };
        match async { answer?.bytes().await }.await {
            Ok(object) => Ok(Some(object)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// Creates `key`. False if it exists, or if another write to it is in flight.
    pub(crate) async fn create(&self, key: &Path, object: PutPayload) -> Result<bool> {
        let put = || (self.objects).put_opts(key, object.clone(), PutMode::Create.into());
        let mut created = put().await;
        if created.as_ref().is_err_and(is_full) && self.spend_reserve(key, &object) {
            created = put().await;
        }
        match created {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// Makes sure that `key` exists. Whoever else writes it writes the same bytes.
    pub(crate) async fn upload(&self, key: &Path, object: PutPayload) -> Result<()> {
        with_retries(|| async {
            if self.create(key, object.clone()).await? || self.size(key).await?.is_some() {
                return Ok(());
            }
            Err(self.contended(key))
        })
        .await
    }

    /// The size of the object at `key`, if there is one.
    pub(crate) async fn size(&self, key: &Path) -> Result<Option<u64>> {
        match self.objects.head(key).await {
            Ok(object) => Ok(Some(object.size)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(self.failed(&error)),
        }
    }

    pub(crate) fn contended(&self, key: &Path) -> Error {
        Error::unavailable(format!("{} is contended", self.name(key)))
    }

    /// The keys under `folder`, each with the number that its last part starts with. Keys without
    /// one are not ours, and are left alone. Those up to `after` may be left out.
    pub(crate) async fn list(
        &self,
        folder: &str,
        after: Option<&Path>,
    ) -> Result<Vec<(u64, Path)>> {
        let folder = Path::from(folder);
        let objects = match after {
            Some(after) => self.objects.list_with_offset(Some(&folder), after),
            None => self.objects.list(Some(&folder)),
        };
        let numbered = objects.try_filter_map(|object| async move {
            Ok(number_of(&object.location).map(|number| (number, object.location)))
        });
        let listed = numbered.try_collect::<Vec<_>>().await;
        let mut listed = listed.map_err(|error| self.failed(&error))?;
        listed.sort();
        Ok(listed)
    }

    pub(crate) async fn delete(&self, keys: Vec<Path>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let mut deleted = self
            .objects
            .delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(result) = deleted.next().await {
            match result {
                Err(error) if !is_absent(&error) => return Err(self.failed(&error)),
                _ => {}
            }
        }
        Ok(())
    }

    /// A key that nobody else will write, which says when it may count as garbage.
    pub(crate) fn fresh_key(&self, folder: &str, number: u64) -> Path {
        format!("{folder}/{number:020}-{:016x}", self.random_id()).into()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.location).finish()
    }
}

/// The 20 digits that the last part of `key` starts with.
pub(crate) fn number_of(key: &Path) -> Option<u64> {
    let (digits, rest) = key.filename()?.split_at_checked(20)?;
    let is_suffix = |hex: &str| hex.len() == 16 && hex.bytes().all(|c| c.is_ascii_hexdigit());
    let is_ours = rest.is_empty() || rest.strip_prefix('-').is_some_and(is_suffix);
    digits.parse().ok().filter(|_| is_ours)
}

/// Runs `request` again while it fails in a way that may pass, up to [`TRIES`] times.
pub(crate) async fn with_retries<T, F>(mut request: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for tries in 1..TRIES {
        match request().await {
            Err(error) if error.kind == ErrorKind::Unavailable => pause_after(tries).await,
            result => return result,
        }
    }
    request().await
}

pub(crate) async fn pause_after(tries: u32) {
    tokio::time::sleep(FIRST_PAUSE * (1 << (tries - 1))).await;
}
