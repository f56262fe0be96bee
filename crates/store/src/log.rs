//! Reading and committing the log's slots, which count from 1 with no gaps.

use std::{ops::RangeInclusive, time::Duration};

use futures::future::try_join_all;
use sheaf_core::Result;
use tokio::time::Instant;

use crate::{
    Record, Store,
    envelope::Kind,
    patience::with_retries,
    series::{key, outcome_unknown},
};

// What is held between reading entries and reading the boundary.
const BUFFER_BYTES: usize = 32 << 20;
const BUFFER_ENTRIES: usize = 256;
/// Entries fetched at once: the most while they are small, the least while they are large.
const PREFETCH: RangeInclusive<usize> = 2..=32;

/// Who got a slot.
#[derive(Debug, PartialEq, Eq)]
pub enum Commit {
    /// We did: the record is durable.
    Won,
    /// Another writer did. Catch up, and try the next slot.
    Lost,
}

/// Consecutive entries that are certainly the committed ones.
#[derive(Debug, Default)]
pub struct Fetched {
    /// Each with its slot.
    pub records: Vec<(u64, Record)>,
    /// When the request was sent that found the log's end behind them, if one did.
    pub ended: Option<Instant>,
}

impl Fetched {
    fn is_full(&self) -> bool {
        let bytes = self.records.iter().map(|(_, record)| record.body.len());
        self.records.len() >= BUFFER_ENTRIES || bytes.sum::<usize>() >= BUFFER_BYTES
    }
}

impl Store {
    /// The full name of a slot's object, for messages.
    pub fn slot_name(&self, slot: u64) -> String {
        self.name(key(Kind::Log, slot))
    }

    /// The highest slot that exists, or `after` if none is higher.
    pub async fn last_slot(&self, after: u64) -> Result<u64> {
        let offset = key(Kind::Log, after);
        let listed = self.list(Kind::Log.folder(), Some(&offset)).await?;
        Ok(listed.last().map_or(after, |(slot, _)| after.max(*slot)))
    }

    /// The entries after `position()`, to the log's end or until a buffer is full. Each answer must
    /// begin within `patience`. `None` if they have been collected.
    pub async fn read_on(
        &self,
        position: impl Fn() -> u64,
        patience: Duration,
    ) -> Result<Option<Fetched>> {
        let (mut fetched, mut first) = (Fetched::default(), position() + 1);
        for _ in 0..BUFFER_ENTRIES {
            let (asked, slot) = (Instant::now(), first + fetched.records.len() as u64);
            match self.read_record(Kind::Log, slot, patience).await? {
                None => fetched.ended = Some(asked),
                // The caller has got further by other means, so none of the buffer is news.
                Some(_) if position() >= slot => {
                    (fetched, first) = (Fetched::default(), position() + 1);
                }
                Some(record) => fetched.records.push((slot, record)),
            }
            if fetched.is_full() || fetched.ended.is_some() {
                break;
            }
        }
        let genuine = self.survives(first, patience).await?;
        Ok(genuine.then_some(fetched))
    }

    /// As many of the first of `slots` as fill a buffer, fetched side by side. All must have been
    /// committed. `None` if they have been collected.
    pub async fn read_slots(&self, slots: RangeInclusive<u64>) -> Result<Option<Fetched>> {
        let (first, mut slots) = (*slots.start(), slots);
        let (mut fetched, mut missing) = (Fetched::default(), None);
        let (mut at_once, mut largest) = (*PREFETCH.start(), 1);
        while !fetched.is_full() && missing.is_none() && !slots.is_empty() {
            let wave = slots.by_ref().take(at_once).map(|slot| async move {
                let record = with_retries(|patience| self.read_record(Kind::Log, slot, patience));
                record.await.map(|record| (slot, record))
            });
            for (slot, record) in try_join_all(Vec::from_iter(wave)).await? {
                let Some(record) = record else {
                    missing = Some(slot);
                    break;
                };
                largest = largest.max(record.body.len());
                fetched.records.push((slot, record));
            }
            at_once = (4 * at_once).min(BUFFER_BYTES / largest);
            at_once = at_once.clamp(*PREFETCH.start(), *PREFETCH.end());
        }
        if !with_retries(|patience| self.survives(first, patience)).await? {
            return Ok(None);
        }
        match missing {
            Some(slot) => Err(self.missing(key(Kind::Log, slot))),
            None => Ok(Some(fetched)),
        }
    }

    /// Whether what was just read from `first` on, the end included, is the true log (rule 2).
    async fn survives(&self, first: u64, patience: Duration) -> Result<bool> {
        Ok(self.read_boundary(patience).await?.slot < first)
    }

    /// Tries to put `record` in `slot`, which is one past the last that the caller has applied.
    pub async fn commit(&self, slot: u64, record: &Record) -> Result<Commit> {
        let won = self.contend(Kind::Log, slot, record).await?;
        // Under the boundary a win may be the refilling of a deleted slot, and a loss may hide an
        // earlier win of ours that has been deleted since (rule 4).
        if self.boundary().await.map_err(outcome_unknown)?.slot >= slot {
            return Err(outcome_unknown(self.overtaken()));
        }
        Ok(if won { Commit::Won } else { Commit::Lost })
    }
}
