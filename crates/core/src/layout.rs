//! Which worker holds which shard.

use std::collections::BTreeSet;

use crate::{
    Error, Result, ShardId,
    limits::{MAX_REPLICAS, MAX_SHARDS, MAX_WORKERS},
};

/// The workers of an index and the shards that each holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// 1 for an index's first layout, and one more with each change.
    pub epoch: u64,
    /// The number of shards, which is fixed by the first layout.
    pub shards: u32,
    /// The workers, in ring order.
    pub holders: Vec<Holder>,
}

/// One worker's place in a [`Layout`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The worker's name, which outlives its process.
    pub worker: String,
    /// The ring that it belongs to, from 0.
    pub replica: u32,
    /// Its shards.
    pub shards: BTreeSet<ShardId>,
}

impl Layout {
    /// Checks that the workers are distinct, and that each ring holds every shard once.
    pub fn check(&self) -> Result<()> {
        let refuse = |why: String| Err(Error::invalid(format!("invalid layout: {why}")));
        if !(1..=MAX_SHARDS).contains(&self.shards) {
            return refuse(format!("{} shards, not 1 to {MAX_SHARDS}", self.shards));
        }
        if self.holders.len() > MAX_WORKERS {
            return refuse(format!("more than {MAX_WORKERS} workers"));
        }
        let mut names = BTreeSet::new();
        for holder in &self.holders {
            if holder.replica >= MAX_REPLICAS {
                return refuse(format!("more than {MAX_REPLICAS} replicas"));
            }
            if !names.insert(&holder.worker) {
                return refuse(format!("worker {} appears twice", holder.worker));
            }
        }
        for replica in 0..self.replicas().max(1) {
            let mut held = BTreeSet::new();
            for &shard in self.ring(replica).flat_map(|holder| &holder.shards) {
                if shard >= self.shards || !held.insert(shard) {
                    return refuse(format!(
                        "shard {shard} is out of range or held twice in ring {replica}"
                    ));
                }
            }
            if let Some(shard) = (0..self.shards).find(|shard| !held.contains(shard)) {
                return refuse(format!("no worker holds shard {shard} in ring {replica}"));
            }
        }
        Ok(())
    }

    /// The number of rings. They are numbered from 0, with no gaps.
    pub fn replicas(&self) -> u32 {
        let counts = self.holders.iter().map(|h| h.replica.saturating_add(1));
        counts.max().unwrap_or(0)
    }

    /// The workers of one ring, in order.
    pub fn ring(&self, replica: u32) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |h| h.replica == replica)
    }

    /// The place of `worker`, if it has one.
    pub fn holder(&self, worker: &str) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.worker == worker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(holders: &[(&str, &[ShardId])]) -> Result<(), String> {
        let holders = holders.iter().map(|(worker, shards)| Holder {
            worker: (*worker).into(),
            replica: 0,
            shards: shards.iter().copied().collect(),
        });
        let layout = Layout {
            epoch: 1,
            shards: 3,
            holders: holders.collect(),
        };
        layout.check().map_err(|error| error.message)
    }

    #[test]
    fn a_ring_holds_every_shard_exactly_once() {
        assert_eq!(check(&[("a", &[0, 2]), ("b", &[1])]), Ok(()));
        let refused = |holders| check(holders).unwrap_err();
        assert!(refused(&[("a", &[0, 2])]).contains("no worker holds shard 1"));
        assert!(refused(&[("a", &[0, 1]), ("b", &[1, 2])]).contains("shard 1 is"));
        assert!(refused(&[("a", &[0, 1, 2, 3])]).contains("shard 3 is"));
        assert!(refused(&[("a", &[0, 1]), ("a", &[2])]).contains("appears twice"));
    }

    #[test]
    fn every_ring_up_to_the_last_is_whole() {
        let check = |replicas: &[u32]| {
            let holders = replicas.iter().map(|&replica| Holder {
                worker: format!("w{replica}"),
                replica,
                shards: [0].into(),
            });
            let layout = Layout {
                epoch: 1,
                shards: 1,
                holders: holders.collect(),
            };
            layout.check().map_err(|error| error.message)
        };
        assert_eq!(check(&[1, 0]), Ok(()));
        assert!(check(&[0, 2]).unwrap_err().contains("shard 0 in ring 1"));
        assert!(check(&[0, u32::MAX]).unwrap_err().contains("8 replicas"));
    }
}
