//! One process's way to a bucket, and all that goes wrong on it.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use object_store::{path::Path, *};
use tokio::{sync::oneshot, time::sleep};

use super::{Creation, Fate, World};
use crate::{
    dice::{self, chance, millis},
    executor::{self, Pid, WORLD},
    tally::Event,
    trace::{self, count, note},
};

/// The store's client gives up on a request after this long.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Link {
    pub world: Arc<World>,
    pub pid: Pid,
}

impl Link {
    /// Sends a request, which has its `effect` whatever becomes of the sender. The effect is told
    /// whether anyone still waits for it.
    async fn request<T: Send + 'static>(
        &self,
        changes: bool,
        effect: impl FnOnce(&World, bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ambush(changes).await;
        let (reply, answer) = oneshot::channel();
        let Self { world, pid } = self.clone();
        executor::spawn(WORLD, async move {
            let (rates, latency) = (world.rates(), world.plan.store.latency_millis);
            let leg = || match chance(rates.store_slow) {
                true => millis(200..=5_000),
                false => millis(1..=latency),
            };
            sleep(leg()).await;
            let outage = world.weather.lock().outage(pid);
            match outage {
                Some((left, Fate::Hang)) if left < STORE_TIMEOUT => sleep(left).await,
                Some((_, Fate::Hang)) => return sleep(STORE_TIMEOUT).await,
                Some((_, Fate::Fail)) => return,
                _ if chance(rates.store_fails_before) => return,
                _ => {}
            }
            if changes && chance(rates.store_lands_late) {
                drop(reply);
                sleep(millis(20..=20_000)).await;
                return drop(effect(&world, false));
            }
            let result = effect(&world, !reply.is_closed());
            match outage {
                Some((_, Fate::Dawdle)) => sleep(millis(500..=2_000)).await,
                _ => sleep(leg()).await,
            }
            if !(changes && chance(rates.store_fails_after)) {
                drop(reply.send(result));
            }
        });
        let answer = answer.await;
        if answer.is_err() {
            note!("store: no answer");
        }
        self.ambush(changes).await;
        answer.unwrap_or_else(|_| Err(broken("the connection was reset")))
    }

    /// A stall or a crash just before a request, or just after, where it does the most harm.
    async fn ambush(&self, changes: bool) {
        let (rates, weight) = (self.world.rates(), if changes { 1.0 } else { 0.1 });
        if chance(rates.crash_at_store * weight) {
            self.world.crash(self.pid);
            std::future::pending().await
        } else if chance(rates.stall_at_store * weight) {
            self.world.stall(self.pid);
            tokio::task::yield_now().await;
        }
    }

    /// Each page is read at an instant of its own.
    fn pages(&self, folder: Option<&Path>, after: &str) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = folder.map_or(String::new(), |folder| format!("{folder}/"));
        let link = self.clone();
        let pages = stream::try_unfold(Some(after.to_owned()), move |after| {
            let (link, prefix) = (link.clone(), prefix.clone());
            async move {
                let Some(after) = after else { return Ok(None) };
                let pid = link.pid;
                let page = link.request(false, move |world, _| {
                    let (bucket, manner) = (world.bucket.lock(), &world.plan.store);
                    let keys = Vec::from_iter(bucket.keys(&prefix, &after).take(manner.page_keys));
                    note!("{pid} LIST {prefix} after `{after}`: {} keys", keys.len());
                    let next = keys.get(manner.page_keys - 1).map(|&last| last.clone());
                    let mut page =
                        Vec::from_iter(keys.iter().map(|key| bucket.get(key).unwrap().0));
                    if !manner.lists_in_order {
                        dice::shuffle(&mut page);
                    }
                    Ok((stream::iter(page).map(Ok), next))
                });
                page.await.map(Some)
            }
        });
        pages.try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for Link {
    async fn put_opts(&self, key: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        if how.mode != PutMode::Create {
            trace::judge("objects", Err(format!("{key} may be overwritten")));
        }
        let (key, bytes, pid) = (key.to_string(), Bytes::from(body), self.pid);
        let created = self.request(true, move |world, awaited| {
            let rates = world.rates();
            let exists = || Error::AlreadyExists {
                path: key.clone(),
                source: "409".into(),
            };
            if chance(rates.store_full) {
                note!("{pid} PUT {key}: full");
                world.weather.lock().excuses.full = true;
                return Err(broken("507 Insufficient Storage"));
            }
            // S3's answer while another write to the key is in flight, which may yet fail.
            if chance(rates.store_contended) {
                note!("{pid} PUT {key}: contended");
                return Err(exists());
            }
            if !matches!(
                world.create(pid, &key, &bytes),
                Creation::First | Creation::Again
            ) {
                return Err(exists());
            }
            if !awaited {
                count(Event::LandedLate);
            }
            // The store's client lost the reply and sent the request again.
            match chance(rates.store_repeats) {
                true => Err(exists()),
                false => Ok(()),
            }
        });
        created.await.map(|()| PutResult {
            e_tag: None,
            version: None,
            extensions: Extensions::default(),
        })
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Result<GetResult> {
        let (key, pid) = (key.to_string(), self.pid);
        self.world.notice_get(pid, &key);
        let got = self.request(false, move |world, _| {
            let found = world.bucket.lock().get(&key);
            note!(
                "{pid} GET {key}{}",
                if found.is_some() { "" } else { ": nothing" }
            );
            let (meta, bytes) = found.ok_or_else(|| missing(&key))?;
            let range = how
                .range
                .map_or(Ok(0..meta.size), |it| it.as_range(meta.size));
            let range = range.map_err(|why| broken(&why.to_string()))?;
            let bytes = bytes.slice(range.start as usize..range.end as usize);
            Ok(GetResult {
                payload: GetResultPayload::Stream(stream::iter([body(world, bytes)]).boxed()),
                meta,
                range,
                attributes: Attributes::default(),
                extensions: Extensions::default(),
            })
        });
        got.await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let link = self.clone();
        let deletes = keys.map(move |key| {
            let (link, pid) = (link.clone(), link.pid);
            async move {
                let key = key?;
                let deleted = link.request(true, move |world, _| {
                    let existed = world.delete(pid, key.as_ref());
                    match !existed && world.plan.store.refuses_to_delete_nothing {
                        true => Err(missing(key.as_ref())),
                        false => Ok(key),
                    }
                });
                deleted.await
            }
        });
        // As in a bulk delete, they take effect in any order, and some may fail.
        deletes.buffered(10).boxed()
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.pages(folder, "")
    }

    fn list_with_offset(
        &self,
        folder: Option<&Path>,
        after: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.pages(folder, after.as_ref())
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("a multipart upload is not create-if-absent")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        panic!("a worker lists no folders")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("a copy is not create-if-absent")
    }
}

/// What arrives of `bytes`, after the answer has begun well.
fn body(world: &World, bytes: Bytes) -> Result<Bytes> {
    let rates = world.rates();
    if chance(rates.store_fails_after / 4.0) {
        return Err(broken("the body was cut off"));
    }
    if bytes.is_empty() || !chance(rates.store_garbles) {
        return Ok(bytes);
    }
    note!("that body is garbled");
    world.weather.lock().excuses.damage = true;
    let (at, mut garbled) = (dice::below(bytes.len()), bytes.to_vec());
    match chance(0.5) {
        true => garbled[at] ^= 1 << dice::below(8),
        false => garbled.truncate(at),
    }
    Ok(garbled.into())
}

fn broken(why: &str) -> Error {
    Error::Generic {
        store: "simulated",
        source: why.into(),
    }
}

fn missing(key: &str) -> Error {
    Error::NotFound {
        path: key.into(),
        source: "404".into(),
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
