//! Which runs to merge next: pure functions of their sizes.
//!
//! A slice is a small log-structured merge tree. Merging all its runs frees what was overwritten or
//! deleted, and is done when that could be over three eighths of it. Merging only the newest keeps
//! the runs few. Slices split as they grow, so no merge is large, however large the index.

use std::ops::Range;

use sheaf_core::ShardId;
use sheaf_proto::v1::{Run, Segment, Slice};

/// The fewest runs that are worth merging without the oldest.
const MIN_MERGED_RUNS: usize = 4;

/// How large stored things grow.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// What one checksum covers.
    pub block_bytes: u64,
    /// One object, which is built in memory.
    pub segment_bytes: u64,
    /// What one merge rewrites, unless a single shard is larger.
    pub slice_bytes: u64,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            block_bytes: 1 << 20,
            segment_bytes: 32 << 20,
            slice_bytes: 2 << 30,
        }
    }
}

fn total(runs: &[Run], figure: fn(&Segment) -> u64) -> u64 {
    runs.iter().flat_map(|run| &run.segments).map(figure).sum()
}

pub(crate) fn bytes(runs: &[Run]) -> u64 {
    total(runs, |segment| segment.bytes)
}

/// The oldest run of those that the next merge of `slice` makes into one, if any.
pub(crate) fn next_merge(slice: &Slice, sizes: Sizes) -> Option<usize> {
    let (oldest, newer) = slice.runs.split_at_checked(1)?;
    if pieces(slice, sizes).len() > 1 || is_wasteful(oldest, newer) {
        return Some(0);
    }
    // A run joins only if the newer ones outweigh it. So each rewrite of a row doubles its run.
    let runs = &slice.runs;
    let last = runs.len().checked_sub(MIN_MERGED_RUNS)?;
    (1..=last).find(|&at| bytes(&runs[at..=at]) <= bytes(&runs[at + 1..]))
}

/// Whether the runs could hold more than 1.6 times their live rows.
fn is_wasteful(oldest: &[Run], newer: &[Run]) -> bool {
    // Which ids the newer runs share with the oldest is unknown, so the worst is assumed: each row
    // there has replaced one here.
    let row_bytes = bytes(oldest).div_ceil(total(oldest, |segment| segment.points).max(1));
    let deleted = total(newer, |segment| segment.tombstones) * row_bytes;
    let replaced = total(newer, |segment| segment.points) * row_bytes;
    let shrunk = replaced.saturating_sub(bytes(newer));
    let live = bytes(oldest).saturating_sub(deleted + shrunk);
    5 * (bytes(oldest) + bytes(newer)) > 8 * live
}

/// The shards of each slice that a merge of all of `slice` gives.
pub(crate) fn pieces(slice: &Slice, sizes: Sizes) -> Vec<Range<ShardId>> {
    let (bytes, width) = (
        bytes(&slice.runs),
        u64::from(slice.end_shard.saturating_sub(slice.first_shard)),
    );
    let count = bytes.div_ceil(sizes.slice_bytes.max(1));
    let count = count.clamp(1, width.max(1));
    let edge = |piece: u64| slice.first_shard + (width * piece / count) as ShardId;
    (0..count).map(|at| edge(at)..edge(at + 1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of (points, tombstones), where a point takes 100 bytes and a tombstone 10.
    fn slice(runs: &[(u64, u64)]) -> Slice {
        let run = |&(points, tombstones): &(u64, u64)| Run {
            segments: vec![Segment {
                bytes: 100 * points + 10 * tombstones,
                points,
                tombstones,
                ..Segment::default()
            }],
        };
        Slice {
            collection: 1,
            first_shard: 2,
            end_shard: 7,
            runs: runs.iter().map(run).collect(),
        }
    }

    fn next(runs: &[(u64, u64)]) -> Option<usize> {
        next_merge(&slice(runs), Sizes::default())
    }

    #[test]
    fn everything_is_merged_once_overwrites_or_deletes_could_waste_three_eighths() {
        assert_eq!((next(&[]), next(&[(1000, 0)])), (None, None));
        assert_eq!(next(&[(1000, 0), (600, 0)]), None);
        assert_eq!(next(&[(1000, 0), (601, 0)]), Some(0));
        assert_eq!(next(&[(1000, 0), (0, 340)]), None);
        assert_eq!(next(&[(1000, 0), (0, 360)]), Some(0));
    }

    #[test]
    fn a_long_trickle_of_writes_leaves_few_runs_and_is_rewritten_few_times() {
        let (mut runs, mut written, mut most) = (vec![], 0, 0);
        for _ in 0..10_000 {
            runs.push((1, 0));
            while let Some(first) = next(&runs) {
                let points = runs.drain(first..).map(|(points, _)| points).sum();
                runs.push((points, 0));
                written += points;
            }
            most = most.max(runs.len());
        }
        // Both stay under the logarithm of the number of writes.
        assert!(most <= 13 && written <= 13 * 10_000, "{most} {written}");
    }

    #[test]
    fn a_large_slice_splits_down_to_single_shards_and_no_further() {
        let sizes = |slice_bytes| Sizes {
            slice_bytes,
            ..Sizes::default()
        };
        let mut large = slice(&[(10, 0)]);
        assert_eq!(pieces(&large, sizes(999)), [2..4, 4..7]);
        assert_eq!(pieces(&large, sizes(1)).len(), 5);
        assert_eq!(next_merge(&large, sizes(999)), Some(0));
        large.end_shard = 3;
        assert_eq!(next_merge(&large, sizes(1)), None);
    }
}
