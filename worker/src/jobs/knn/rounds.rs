//! Taking blocks round the ring, and how large they and their searches are.

use sheaf_collective::share;
use sheaf_core::{
    Hit, Result, VectorSpec,
    job::{Knn, Near},
    memory::DeviceKind,
};
use sheaf_index::Toil;

use super::block::{Block, Search};
use crate::{
    background::{Need, Reservation},
    jobs::task::Task,
};

/// A block has about so many bytes, and its points are within these bounds.
const BLOCK_BYTES: usize = 4 << 20;
const BLOCK_POINTS: (usize, usize) = (16, 1_024);
/// A block is held as it is, packed for the next member, and packed by the one before. The fourth is
/// for the queries and hits of a call.
const BLOCK_COPIES: u64 = 4;
/// The first search of a point under a threshold. Most points have no near-duplicate at all.
const FIRST_DEPTH: usize = 8;
/// The hits that one call asks for.
const CALL_HITS: usize = 1 << 17;
/// The multiplications of one call on a CPU: a few tenths of a second on two cores.
const CALL_WORK: usize = 1 << 35;
/// How many times as much a GPU does in a call, or an index that skips most rows.
const SPEED_UP: usize = 16;
/// With fewer queries, a call would spend its time reading codes, or making them.
const MIN_CALL_QUERIES: usize = 32;
const MIN_ENCODING_QUERIES: usize = 256;

fn first_depth(near: Near) -> usize {
    match near {
        Near::Nearest(k) => k + 1,
        Near::Within(_) => FIRST_DEPTH,
    }
}

/// The most points of a block, and the bytes of each.
fn block_shape(vectors: VectorSpec, near: Near) -> (usize, usize) {
    let point_bytes = 4 * vectors.dimensions + size_of::<Hit>() * (first_depth(near) + 2);
    let (fewest, most) = BLOCK_POINTS;
    ((BLOCK_BYTES / point_bytes).clamp(fewest, most), point_bytes)
}

fn in_ram(bytes: usize) -> Need {
    Need {
        device_bytes: 0,
        ram_bytes: BLOCK_COPIES * bytes as u64,
    }
}

/// What a member reserves for its blocks.
pub(in crate::jobs) fn need_for(vectors: VectorSpec, near: Near) -> Need {
    let (points, point_bytes) = block_shape(vectors, near);
    in_ram(points * point_bytes)
}

pub(super) struct Rounds<'a> {
    task: &'a Task,
    knn: Knn,
    /// All members have as many blocks, so one with fewer rows has smaller ones.
    count: usize,
    done: usize,
    /// The hits that `memory` has room for. Only under a threshold can a block have more.
    room_hits: usize,
    memory: Vec<Reservation>,
}

impl<'a> Rounds<'a> {
    pub fn new(task: &'a Task, knn: Knn) -> Result<Self> {
        knn.check()?;
        let (points, _) = block_shape(task.listed.spec, knn.near);
        let most_rows = task.counts.iter().copied().max().unwrap_or(0) as usize;
        task.stage("neighbours", task.rows.len() as u64);
        Ok(Self {
            task,
            knn,
            count: most_rows.div_ceil(points),
            done: 0,
            room_hits: points * first_depth(knn.near),
            memory: vec![task.worker.reserve(need_for(task.listed.spec, knn.near))?],
        })
    }

    /// The number of a row, and the neighbours of some rows from it on.
    pub async fn next(&mut self) -> Result<Option<(usize, Vec<Vec<Hit>>)>> {
        if self.done == self.count {
            return Ok(None);
        }
        let (task, size) = (self.task, self.task.group.size());
        let own = share(task.rows.len(), self.count, self.done);
        let (rows, range) = (task.rows.clone(), own.clone());
        let mut block = task.compute(move || Ok(Block::of(&rows, range))).await?;
        for stop in 1..=size {
            block = self.search(block).await?;
            if stop == size {
                block.vectors = Vec::new();
            }
            if size > 1 {
                let packed = task.compute(move || Ok(block.pack())).await?;
                let packed = task.pass(packed).await?;
                block = task.compute(move || Block::unpack(&packed)).await?;
                self.make_room(&block)?;
            }
        }
        self.done += 1;
        task.advance(own.len() as u64);
        Ok(Some((own.start, block.hits)))
    }

    /// Adds to `block` what this member's rows have for it.
    async fn search(&mut self, mut block: Block) -> Result<Block> {
        let (task, knn) = (self.task, self.knn);
        let mut due = Vec::from_iter((0..task.rows.pieces()).map(|piece| Search {
            piece,
            points: (0..block.ids.len()).collect(),
            depth: first_depth(knn.near),
        }));
        while let Some(mut search) = due.pop() {
            if search.points.is_empty() {
                continue;
            }
            let toil = task.rows.toil(search.piece, knn.recall);
            let calls = (search.points.len()).div_ceil(self.call_queries(toil, search.depth));
            let points = (search.points).split_off(search.points.len().div_ceil(calls));
            due.push(Search { points, ..search });
            // Without room for codes the search is slower, and as exact.
            let scratch = (toil.scratch_bytes > 0).then(|| {
                task.worker.reserve(Need {
                    device_bytes: toil.scratch_bytes,
                    ram_bytes: 0,
                })
            });
            let rows = task.rows.clone();
            let work = move || {
                let deeper = block.search(&rows, knn, search, matches!(scratch, Some(Ok(_))))?;
                drop(scratch);
                Ok((block, deeper))
            };
            let deeper;
            (block, deeper) = task.compute(work).await?;
            due.push(deeper);
            self.make_room(&block)?;
        }
        Ok(block)
    }

    /// The queries that one call takes, so that it is short and still efficient.
    fn call_queries(&self, toil: Toil, depth: usize) -> usize {
        let is_gpu = self.task.worker.hardware.device.kind() == DeviceKind::Gpu;
        let work = CALL_WORK * SPEED_UP.pow(u32::from(is_gpu) + u32::from(toil.is_approximate));
        let least = match toil.scratch_bytes {
            0 => MIN_CALL_QUERIES,
            _ => MIN_ENCODING_QUERIES,
        };
        let queries = (work / (toil.rows * self.task.listed.spec.dimensions)).max(least);
        queries.min(CALL_HITS.div_ceil(depth))
    }

    fn make_room(&mut self, block: &Block) -> Result<()> {
        let hits: usize = block.hits.iter().map(Vec::len).sum();
        if hits > self.room_hits {
            let more = (hits - self.room_hits).max(self.room_hits / 2);
            let need = in_ram(more * size_of::<Hit>());
            self.memory.push(self.task.worker.reserve(need)?);
            self.room_hits += more;
        }
        Ok(())
    }
}
