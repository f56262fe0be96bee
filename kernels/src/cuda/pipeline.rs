//! Work on rows that the host holds, in pieces that take turns in the two halves of a workspace.
//!
//! Each half has its own stream. While the card computes one piece, the host stages the next and
//! the bus carries it.

use std::ops::Range;

use bytemuck::Pod;
use sheaf_core::{Error, Result, limits::MAX_DIMENSIONS};

use super::{
    card::Card,
    memory::{Address, DeviceBuffer, PinnedBuffer},
    stream::Stream,
    workspace::{SCRATCH_BYTES, STAGING_BYTES},
};
use crate::background::give_way;

/// What a lane has of staging memory. It mirrors the start of the lane's scratch memory.
pub const LANE_STAGING_BYTES: usize = STAGING_BYTES / 2;
/// What a lane has on the card.
pub const LANE_SCRATCH_BYTES: usize = SCRATCH_BYTES / 2;
/// Kernels read and write f32 values in chunks of this many, so rows are padded to it.
pub const CHUNK: usize = 4;
/// The bytes of a chunk.
pub const CHUNK_BYTES: usize = CHUNK * size_of::<f32>();

/// The pieces after which a workspace is given back, so that others get their turn.
pub const LOAN_PIECES: usize = 16;

/// What the host copies or adds in about 20 microseconds. Background work gives way that often.
const STINT_NUMBERS: usize = 32 << 10;

/// Half of a workspace. Offsets are in bytes from the half's start.
pub struct Lane<'a> {
    pub stream: &'a Stream,
    scratch: &'a DeviceBuffer,
    staging: &'a mut PinnedBuffer,
    half: usize,
}

impl Lane<'_> {
    /// The address on the card.
    pub fn at(&self, offset: usize) -> Address {
        assert!(offset <= LANE_SCRATCH_BYTES, "an offset past the lane");
        self.scratch.at(self.half * LANE_SCRATCH_BYTES + offset)
    }

    /// `count` values in staging memory.
    pub fn staged<T: Pod>(&mut self, offset: usize, count: usize) -> &mut [T] {
        let end = offset + count * size_of::<T>();
        assert!(end <= LANE_STAGING_BYTES, "a range past the lane");
        (self.staging).values(self.half * LANE_STAGING_BYTES + offset, count)
    }

    /// Queues a copy of staged bytes to the same offset on the card.
    ///
    /// # Safety
    ///
    /// The host leaves those bytes alone until the piece is finished.
    pub unsafe fn upload(&mut self, offset: usize, bytes: usize) -> Result<()> {
        let (stream, to) = (self.stream, self.at(offset));
        // SAFETY: the lane has more room on the card than in staging memory.
        unsafe { stream.upload::<u8>(to, self.staged(offset, bytes)) }
    }

    /// Queues a copy the other way.
    ///
    /// # Safety
    ///
    /// As for [`Lane::upload`].
    pub unsafe fn download(&mut self, offset: usize, bytes: usize) -> Result<()> {
        let (stream, from) = (self.stream, self.at(offset));
        // SAFETY: as above.
        unsafe { stream.download::<u8>(self.staged(offset, bytes), from) }
    }
}

/// An operation whose pieces each fit a lane.
pub trait Pipelined {
    type Piece;

    /// Stages a piece, and queues its copies and kernels. What `earlier` left in the lane is still there.
    fn start(
        &mut self,
        lane: &mut Lane<'_>,
        piece: &Self::Piece,
        earlier: Option<&Self::Piece>,
    ) -> Result<()>;

    /// Takes the results of a piece whose work has ended. Pieces finish in their order.
    fn finish(&mut self, lane: &mut Lane<'_>, piece: &Self::Piece);

    /// Starts and finishes every piece.
    fn run(&mut self, card: &Card, pieces: impl Iterator<Item = Self::Piece>) -> Result<()> {
        let mut pieces = pieces.peekable();
        while pieces.peek().is_some() {
            let pieces = Vec::from_iter(pieces.by_ref().take(LOAN_PIECES));
            card.workspaces.with_two_streams(|workspace, second| {
                for step in 0..pieces.len() + 2 {
                    let mut lane = Lane {
                        stream: [&workspace.stream, second][step % 2],
                        scratch: &workspace.scratch,
                        staging: &mut workspace.staging,
                        half: step % 2,
                    };
                    let earlier = step.checked_sub(2).map(|step| &pieces[step]);
                    if let Some(earlier) = earlier {
                        lane.stream.wait_asleep()?;
                        self.finish(&mut lane, earlier);
                    }
                    if let Some(piece) = pieces.get(step) {
                        self.start(&mut lane, piece, earlier)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Refuses rows so long that a lane might have no room for one.
pub fn check_width(dimensions: usize) -> Result<()> {
    match dimensions <= MAX_DIMENSIONS {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "a row on a GPU has at most {MAX_DIMENSIONS} numbers, not {dimensions}"
        ))),
    }
}

/// Copies `from` to `to` in slices of `width`, each padded with zeros to whole chunks.
pub fn pad(to: &mut [f32], from: &[f32], width: usize) {
    let (padded, slices) = (width.next_multiple_of(CHUNK), STINT_NUMBERS.div_ceil(width));
    for (to, from) in to
        .chunks_mut(slices * padded)
        .zip(from.chunks(slices * width))
    {
        give_way();
        if padded == width {
            to.copy_from_slice(from);
            continue;
        }
        for (to, from) in to.chunks_exact_mut(padded).zip(from.chunks_exact(width)) {
            to[..width].copy_from_slice(from);
            to[width..].fill(0.0);
        }
    }
}

/// Lets background work give way now and then, in a loop that is `at` a slice of `width` numbers.
pub fn pace(at: usize, width: usize) {
    if at * width % STINT_NUMBERS < width {
        give_way();
    }
}

/// `0..count` in ranges of `most`; the last may be shorter.
pub fn ranges(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..count).step_by(most);
    starts.map(move |start| start..count.min(start + most))
}

/// `count`, rounded down to whole tiles if it fills one.
pub fn whole_tiles(count: usize, tile: usize) -> usize {
    (count - count % tile).max(count.min(tile))
}
