//! What a kind of job has to work with, on one member.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::future::try_join;
use sheaf_collective::{Group, Operation, limits::MAX_TIMEOUT};
use sheaf_core::{Edge, Error, PointId, Result, Schema, job::Progress};
use sheaf_index::{Frozen, Halt, Shards};
use sheaf_proto::v1::Member;

use super::{
    calls::{Ask, Request},
    edges::Spool,
    share::{Moment, Share},
};
use crate::{
    Worker,
    background::{Need, Reservation},
    catalog::Listed,
    read::ring_error,
};

/// The most of a long message that is passed at a time.
const MAX_PIECE_BYTES: u64 = 4 << 20;

/// The pieces that messages of up to `longest` bytes are cut into. They are small beside the whole,
/// since the transport gathers each in a buffer that doubles.
fn piece_bytes(longest: u64) -> u64 {
    longest.div_ceil(4).clamp(1, MAX_PIECE_BYTES)
}

/// The memory that [`Task::pass_long`] takes, with the message that goes and the one that comes.
pub(super) fn passing_bytes(longest: u64) -> u64 {
    2 * longest + 3 * piece_bytes(longest)
}

/// What a member has made of its share.
pub(super) struct Outcome {
    /// That of rank 0 is the job's.
    pub summary: serde_json::Value,
    pub edges: Option<Spool>,
}

impl Outcome {
    pub fn summary(summary: serde_json::Value) -> Self {
        let edges = None;
        Self { summary, edges }
    }
}

/// One member's part in a job. Every member must call its collectives in the same order.
///
/// A job that is cancelled, or fails elsewhere, has its future dropped at any await.
pub(super) struct Task {
    pub worker: Arc<Worker>,
    /// The job's id.
    pub job: String,
    pub listed: Listed,
    /// This member's points, as of the same place in the log on all.
    pub rows: Arc<Frozen>,
    /// As of that place too.
    pub schema: Arc<Schema>,
    pub group: Group,
    /// The points of each rank.
    pub counts: Vec<u64>,
    /// Raised when this is dropped, for work that goes on in another thread.
    pub halt: Halt,
    share: Arc<Share>,
    /// The rank that answers for each shard.
    ranks: Vec<usize>,
    operations: AtomicU64,
    _rows_memory: Reservation,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.halt.raise();
    }
}

impl Task {
    pub async fn new(
        worker: &Arc<Worker>,
        share: &Arc<Share>,
        topology: &str,
        Moment { rows, schema }: Moment,
    ) -> Result<Self> {
        let enlist = &share.enlist;
        let mut ranks = vec![0; enlist.ring.iter().map(|it| it.1.len()).sum()];
        for (rank, (_, shards)) in enlist.ring.iter().enumerate() {
            shards.iter().for_each(|&it| ranks[it as usize] = rank);
        }
        let shards = Arc::new(Shards {
            count: ranks.len() as u32,
            wanted: BTreeSet::from_iter(share.shards().iter().copied()),
        });
        let rows = worker.in_background(move || Ok(rows.only(&shards))).await?;
        let memory = worker.reserve(Need {
            device_bytes: 0,
            ram_bytes: rows.len() as u64 * Frozen::ROW_BYTES,
        })?;
        let rows = worker.in_background(move || Ok(rows.frozen())).await?;
        let group = worker.group_of(enlist.run, &share.ring, share.rank, topology)?;
        let (own, mut counts) = (vec![rows.len() as u64], vec![0; group.size()]);
        let first = group.operation(0).timeout(MAX_TIMEOUT);
        (first.allgather(&own, &mut counts).await).map_err(ring_error)?;
        Ok(Self {
            worker: worker.clone(),
            job: enlist.job.clone(),
            listed: Listed {
                stamp: enlist.collection,
                spec: rows.spec(),
            },
            rows: Arc::new(rows),
            schema,
            group,
            counts,
            halt: Halt::default(),
            share: share.clone(),
            ranks,
            operations: AtomicU64::new(1),
            _rows_memory: memory,
        })
    }

    /// The rank that has the point `id`, if anyone has.
    pub fn rank_of(&self, id: PointId) -> usize {
        self.ranks[id.shard(self.ranks.len() as u32) as usize]
    }

    /// The next collective. It waits for the slowest member: one that dies ends the whole job.
    pub fn operation(&self) -> Operation {
        self.numbered(self.operations.fetch_add(1, Relaxed))
    }

    fn numbered(&self, number: u64) -> Operation {
        self.group.operation(number).timeout(MAX_TIMEOUT)
    }

    /// Gives `message` to the next rank, and takes that of the one before.
    pub async fn pass(&self, message: Bytes) -> Result<Bytes> {
        let (rank, size) = (self.group.rank(), self.group.size());
        if size == 1 {
            return Ok(message);
        }
        let number = self.operations.fetch_add(1, Relaxed);
        let sent = self.numbered(number).send((rank + 1) % size, message);
        let taken = self.numbered(number).receive((rank + size - 1) % size);
        Ok(try_join(sent, taken).await.map_err(ring_error)?.1)
    }

    /// The same for messages that grow with the collection, and may be too long to go at once.
    pub async fn pass_long(&self, message: Bytes) -> Result<Bytes> {
        let (rank, size) = (self.group.rank(), self.group.size());
        let (own, mut lengths) = (vec![message.len() as u64], vec![0; size]);
        (self.operation().allgather(&own, &mut lengths).await).map_err(ring_error)?;
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let mut came = Vec::with_capacity(lengths[(rank + size - 1) % size] as usize);
        let step = piece_bytes(longest) as usize;
        // Every rank passes as often, so a short message ends in empty pieces.
        for start in (0..longest as usize).step_by(step) {
            let piece = start.min(message.len())..(start + step).min(message.len());
            came.extend_from_slice(&self.pass(message.slice(piece)).await?);
        }
        Ok(came.into())
    }

    /// Runs `work` where it gives way to queries. It should take under a second.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.worker.in_background(work).await
    }

    /// Begins a stage in which this member has `total` points to do.
    pub fn stage(&self, name: &str, total: u64) {
        self.share.stages.lock().push(Progress {
            stage: name.into(),
            done: 0,
            total,
        });
    }

    pub fn advance(&self, points: u64) {
        self.worker.jobs.metrics.points.inc_by(points);
        if let Some(stage) = self.share.stages.lock().last_mut() {
            stage.done += points;
        }
    }

    pub fn input_bytes(&self, name: &str) -> u64 {
        self.share.enlist.inputs.get(name).copied().unwrap_or(0)
    }

    /// The whole of an input.
    pub async fn input(&self, name: &str) -> Result<Vec<u8>> {
        let mut whole = Vec::with_capacity(self.input_bytes(name) as usize);
        while (whole.len() as u64) < self.input_bytes(name) {
            let piece = self.download(name, whole.len() as u64).await?;
            whole.extend_from_slice(&piece);
        }
        Ok(whole)
    }

    /// Gives `take` all the edges of an input that holds them packed, some at a time, in order.
    pub async fn each_edge(
        &self,
        name: &str,
        mut take: impl FnMut(Vec<Edge>) -> Result<()>,
    ) -> Result<()> {
        let bad = |why: Error| why.context(format_args!("the input `{name}`"));
        let mut offset = 0;
        while offset < self.input_bytes(name) {
            let piece = self.download(name, offset).await?;
            let unpack = move || {
                let mut rest = &piece[..];
                Ok((Edge::unpack_all(&mut rest)?, piece.len() - rest.len()))
            };
            let (edges, bytes) = self.compute(unpack).await.map_err(bad)?;
            if edges.is_empty() {
                return Err(bad(Error::invalid("it ends in the middle of an edge")));
            }
            offset += bytes as u64;
            take(edges)?;
        }
        Ok(())
    }

    async fn download(&self, name: &str, offset: u64) -> Result<Bytes> {
        let coordinator = Member::from(self.share.enlist.coordinator.clone());
        let ask = Ask::Job(self.job.clone(), Request::Download(name.into(), offset));
        let ((), mut piece) = self.worker.ask_patiently(&coordinator, &ask).await?;
        // What was uploaded as the job started is no part of it.
        piece.truncate((self.input_bytes(name) - offset) as usize);
        Ok(piece)
    }
}
