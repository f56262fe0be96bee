//! All that the bucket has taken and that clients have been told.

use bytes::Bytes;

use crate::{
    check::{
        self,
        objects::{Objects, open, parse},
        snapshots::Snapshots,
        writes::Writes,
    },
    model::Model,
    tally::Event,
    trace::{count, judge},
    world::{Bucket, Creation, Process},
};

#[derive(Default)]
pub struct History {
    pub model: Model,
    pub writes: Writes,
    pub objects: Objects,
    pub snapshots: Snapshots,
}

impl History {
    /// Hands each checker its part of a request to create `key`.
    pub fn created(&mut self, bucket: &Bucket, key: &str, bytes: &Bytes, creation: Creation) {
        let (folder, number) = parse(key);
        match (folder, creation) {
            ("log", Creation::First) => {
                let entry = open(bytes);
                self.objects.entry(number, &entry);
                let (model, writes) = (&mut self.model, &mut self.writes);
                judge(
                    "log",
                    check::log::follow(model, writes, bucket, number, entry),
                );
            }
            ("checkpoints", Creation::First) => {
                let slot = self.model.last_slot;
                let verdict = self.objects.checkpoint(bucket, slot, number, open(bytes));
                judge("objects", verdict);
            }
            ("boundary", Creation::First) => {
                judge("objects", self.objects.marker(number, open(bytes)));
            }
            ("log", Creation::Again) => count(Event::RefilledSlot),
            ("log", Creation::Same) => count(Event::FoundOwnEntry),
            ("log", Creation::Taken) => count(Event::LostRace),
            ("checkpoints", Creation::Again) => count(Event::RefilledCheckpoint),
            ("checkpoints", Creation::Taken) => count(Event::LostCheckpointRace),
            _ => {}
        }
    }

    /// Whether the log counts `process` a member, whatever it believes itself.
    pub fn has_member(&self, process: &Process) -> bool {
        let mut members = self.model.members.iter();
        members.any(|member| member.address == process.address)
    }
}
