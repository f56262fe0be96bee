//! The objects, as they truly are. Each request takes effect here, at one instant.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use object_store::ObjectMeta;

use crate::executor::now;

/// The true wall clock when a run begins, in seconds since 1970.
pub const START_SECONDS: u64 = 1_800_000_000;

#[derive(Default)]
pub struct Bucket {
    objects: BTreeMap<String, (Bytes, Duration)>,
    deleted: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Creation {
    First,
    /// The key had been deleted.
    Again,
    /// The key holds these very bytes.
    Same,
    Taken,
}

impl Bucket {
    pub fn create(&mut self, key: &str, bytes: &Bytes) -> Creation {
        match self.objects.get(key) {
            Some((present, _)) if present == bytes => return Creation::Same,
            Some(_) => return Creation::Taken,
            None => self.objects.insert(key.into(), (bytes.clone(), now())),
        };
        match self.deleted.contains(key) {
            true => Creation::Again,
            false => Creation::First,
        }
    }

    pub fn get(&self, key: &str) -> Option<(ObjectMeta, Bytes)> {
        let (bytes, created) = self.objects.get(key)?;
        let created = SystemTime::UNIX_EPOCH + Duration::from_secs(START_SECONDS) + *created;
        let meta = ObjectMeta {
            location: key.into(),
            last_modified: created.into(),
            size: bytes.len() as u64,
            e_tag: None,
            version: None,
        };
        Some((meta, bytes.clone()))
    }

    pub fn has(&self, key: &str) -> bool {
        self.objects.contains_key(key)
    }

    /// Says whether there was anything to delete.
    pub fn delete(&mut self, key: &str) -> bool {
        let removed = self.objects.remove_entry(key);
        removed.map(|(key, _)| self.deleted.insert(key)).is_some()
    }

    /// The keys that start with `prefix` and follow `after`, in order.
    pub fn keys<'a>(&'a self, prefix: &'a str, after: &str) -> impl Iterator<Item = &'a String> {
        let first = match after < prefix {
            true => Bound::Included(prefix.to_owned()),
            false => Bound::Excluded(after.to_owned()),
        };
        let keys = self.objects.range((first, Bound::Unbounded));
        keys.map(|(key, _)| key)
            .take_while(move |key| key.starts_with(prefix))
    }
}
