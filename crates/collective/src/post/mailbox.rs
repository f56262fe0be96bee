//! What one operation has been sent, and what it waits for.

use std::{collections::BTreeMap, task::Waker};

use tokio::time::Instant;

use crate::{
    Error,
    limits::WINDOW,
    wire::{Piece, Progress, Tally},
};

#[derive(Default)]
pub(crate) struct Mailbox {
    /// What this rank takes the operation to be, once it has begun here.
    signature: Option<String>,
    /// Whether this rank has said that it will begin, so that no frame for it counts as early.
    pub is_announced: bool,
    /// By the other rank.
    lanes: BTreeMap<u32, Lane>,
    pub trouble: Option<Trouble>,
    /// The rank that the operation waits for, and since when.
    pub waiting: Option<(usize, Instant)>,
    pub waker: Option<Waker>,
}

/// Why an operation cannot go on.
#[derive(Clone)]
pub(crate) enum Trouble {
    /// Another rank has said so, and tells the rest.
    Reported(Error),
    /// This rank, which must tell the rest, has met it.
    Found(Error),
    /// A rank has this other signature.
    Dissent(u32, String),
    /// Its epoch has ended.
    Retired,
}

/// The traffic with one other rank.
#[derive(Default)]
pub(crate) struct Lane {
    /// Its pieces that have yet to be taken.
    pieces: BTreeMap<u64, Piece>,
    /// How many have been.
    pub taken: u64,
    /// Our pieces to it.
    pub sent: u64,
    /// How many of those it has taken, as far as we know.
    pub credit: u64,
}

impl Mailbox {
    pub fn has_begun(&self) -> bool {
        self.signature.is_some()
    }

    pub fn begin(&mut self, signature: String) {
        self.signature = Some(signature);
        for rank in Vec::from_iter(self.lanes.keys().copied()) {
            self.compare_signatures(rank);
        }
    }

    pub fn lane(&mut self, rank: u32) -> &mut Lane {
        self.lanes.entry(rank).or_default()
    }

    /// Keeps `piece`, unless it has come before or its sender had no credit for it.
    pub fn put(&mut self, sender: u32, piece: Piece) {
        let lane = self.lane(sender);
        if (lane.taken..lane.taken + WINDOW).contains(&piece.number) {
            lane.pieces.insert(piece.number, piece);
            self.compare_signatures(sender);
        }
    }

    /// The next piece of `sender`, if it is here and was meant for this operation.
    pub fn take(&mut self, sender: u32) -> Option<Piece> {
        if self.dissent_of(sender).is_some() {
            return None;
        }
        let lane = self.lane(sender);
        let piece = lane.pieces.remove(&lane.taken)?;
        lane.taken += 1;
        Some(piece)
    }

    pub fn fail(&mut self, trouble: Trouble) {
        self.trouble.get_or_insert(trouble);
    }

    pub fn progress(&self) -> Progress {
        let waited = self.waiting.map(|(_, since)| since.elapsed());
        let tally = |(&rank, &Lane { sent, taken, .. })| Tally { rank, sent, taken };
        Progress {
            tallies: self.lanes.iter().map(tally).collect(),
            signature: self.signature.clone().unwrap_or_default(),
            ended: false,
            waiting_for: self.waiting.map(|(rank, _)| rank as u32),
            waited_micros: waited.unwrap_or_default().as_micros() as u64,
        }
    }

    /// It does not wait until the piece is asked for: another operation may never ask.
    fn compare_signatures(&mut self, sender: u32) {
        if let Some(theirs) = self.dissent_of(sender) {
            self.fail(Trouble::Dissent(sender, theirs.clone()));
        }
    }

    fn dissent_of(&self, sender: u32) -> Option<&String> {
        let theirs = &self.lanes.get(&sender)?.pieces.get(&0)?.signature;
        (theirs != self.signature.as_ref()?).then_some(theirs)
    }
}
