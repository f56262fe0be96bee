//! What may be created and deleted: checkpoints refer only to what exists, the boundary only
//! rises and only to a checkpoint, and nothing above it is deleted.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::Message;
use sheaf_proto::v1::{Boundary, Checkpoint, Entry, operation::Kind};

use super::demand;
use crate::{
    tally::Event,
    trace::{count, note},
    world::Bucket,
};

#[derive(Default)]
pub struct Objects {
    /// The first object of each number, from 1.
    checkpoints: Vec<Checkpoint>,
    boundary: Boundary,
    markers: u64,
    /// For each segment and snapshot, the last checkpoint that needs it.
    needed: BTreeMap<String, u64>,
    /// For each load's segment, the slot that refers to it.
    loads: BTreeMap<String, u64>,
}

/// The folder of `key`, and the number that its name starts with.
pub fn parse(key: &str) -> (&str, u64) {
    let (folder, name) = (key.split('/').next(), key.rsplit('/').next());
    let number = name.and_then(|name| name.get(..20)?.parse().ok());
    (folder.unwrap_or(key), number.unwrap_or(0))
}

/// The message in an envelope, read by the format's description and not by the product's code.
pub fn open<M: Message + Default>(object: &Bytes) -> M {
    M::decode(object.slice(36..object.len() - 4)).expect("an envelope holds its message")
}

impl Objects {
    pub fn entry(&mut self, slot: u64, entry: &Entry) {
        for operation in &entry.operations {
            if let Some(Kind::Load(load)) = &operation.kind {
                let keys = load.segment.iter().map(|segment| segment.key.clone());
                self.loads.extend(keys.map(|key| (key, slot)));
            }
        }
    }

    pub fn checkpoint(
        &mut self,
        bucket: &Bucket,
        last_slot: u64,
        number: u64,
        checkpoint: Checkpoint,
    ) -> Result<(), String> {
        let (slot, before) = (checkpoint.slot, self.checkpoints.last());
        note!("checkpoint {number} holds slot {slot}");
        let (last, least) = (
            self.checkpoints.len() as u64,
            before.map_or(0, |it| it.slot),
        );
        demand!(number == last + 1, "checkpoint {number} follows {last}");
        demand!(
            (least..=last_slot).contains(&slot),
            "checkpoint {number} holds slot {slot}, not one from {least} to {last_slot}"
        );
        let mut needs = segments(&checkpoint);
        count(Event::Checkpoint);
        if slot == least && before.is_some_and(|before| segments(before) != needs) {
            count(Event::Compaction);
        }
        for snapshot in &checkpoint.snapshots {
            needs.insert(snapshot.key.clone());
            let kept = bucket.get(&snapshot.key);
            needs.extend(kept.iter().flat_map(|(_, kept)| segments(&open(kept))));
        }
        for key in needs {
            demand!(bucket.has(&key), "checkpoint {number} lacks {key}");
            self.needed.insert(key, number);
        }
        self.checkpoints.push(checkpoint);
        Ok(())
    }

    pub fn marker(&mut self, number: u64, boundary: Boundary) -> Result<(), String> {
        note!("{boundary:?}");
        let (before, last) = (self.boundary, self.markers);
        demand!(number == last + 1, "marker {number} follows {last}");
        demand!(
            boundary.slot >= before.slot && boundary.checkpoint >= before.checkpoint,
            "{boundary:?} follows {before:?}"
        );
        let checkpoint = (self.checkpoints).get((boundary.checkpoint as usize).wrapping_sub(1));
        demand!(
            checkpoint.is_some_and(|checkpoint| checkpoint.slot == boundary.slot),
            "{boundary:?} is not at a checkpoint"
        );
        (self.boundary, self.markers) = (boundary, number);
        Ok(())
    }

    pub fn deleted(&self, key: &str) -> Result<(), String> {
        let Boundary { slot, checkpoint } = self.boundary;
        let is_garbage = match parse(key) {
            ("log", number) => {
                count(Event::CollectedEntry);
                number <= slot
            }
            ("checkpoints", number) => number < checkpoint,
            ("loads", _) => self.loads.get(key).is_none_or(|&at| at <= slot),
            ("segments" | "snapshots", _) => {
                count(Event::CollectedSegment);
                self.needed.get(key).is_none_or(|&by| by < checkpoint)
            }
            _ => false,
        };
        demand!(is_garbage, "{key} was deleted under {:?}", self.boundary);
        Ok(())
    }

    /// The names of the snapshots that the last checkpoint lists.
    pub fn snapshots(&self) -> Vec<String> {
        let listed = self
            .checkpoints
            .last()
            .into_iter()
            .flat_map(|it| &it.snapshots);
        listed.map(|snapshot| snapshot.name.clone()).collect()
    }
}

fn segments(checkpoint: &Checkpoint) -> BTreeSet<String> {
    let runs = checkpoint.slices.iter().flat_map(|slice| &slice.runs);
    let segments = runs.flat_map(|run| &run.segments);
    segments.map(|segment| segment.key.clone()).collect()
}
