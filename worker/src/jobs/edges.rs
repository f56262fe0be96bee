//! The edges that a job has found. Each member keeps those of its own targets, in the order of their
//! ids, and the coordinator merges them a page at a time. So any ring gives the same sequence.

use std::sync::Arc;

use futures::future::try_join_all;
use sheaf_core::{Edge, Error, PointId, Result, job::JobState};
use sheaf_proto::v1::JobMessage;
use sheaf_store::blocking;

use super::{
    calls::{Ask, Order, message},
    record::Record,
    scratch::Scratch,
    task::Task,
};
use crate::Worker;

/// A page has about so many bytes of packed edges, and then up to a run from each member.
const PAGE_BYTES: u64 = 2 << 20;
/// The least that a member reads at once.
const RUN_BYTES: usize = 64 << 10;

/// One member's edges, packed, on disk.
pub(super) struct Spool {
    file: Arc<Scratch>,
    /// For each run of whole targets: the last of them, and where it ends.
    runs: Vec<(PointId, u64)>,
}

impl Spool {
    pub fn new(worker: &Worker) -> Result<Self> {
        let (file, runs) = (Scratch::new(worker)?, Vec::new());
        Ok(Self { file, runs })
    }

    /// Adds all the edges of some targets, which ascend from those before.
    pub async fn append(&mut self, task: &Task, edges: Vec<Edge>) -> Result<()> {
        let start = self.file.bytes();
        let pack = move || {
            let (mut packed, mut runs, mut run_start) = (Vec::new(), Vec::new(), 0);
            let mut targets = edges.chunk_by(|a, b| a.target == b.target).peekable();
            while let Some(edges) = targets.next() {
                edges.iter().for_each(|edge| edge.pack(&mut packed));
                if packed.len() - run_start >= RUN_BYTES || targets.peek().is_none() {
                    run_start = packed.len();
                    runs.push((edges[0].target, start + packed.len() as u64));
                }
            }
            Ok((packed, runs))
        };
        let (packed, runs) = task.compute(pack).await?;
        self.runs.extend(runs);
        self.file.write(&task.worker, start, packed.into()).await
    }

    /// Whole runs, from the first that has a target beyond `after`. If more follow, it also gives the
    /// last target of these.
    pub async fn page(&self, after: Option<PointId>, about_bytes: u64) -> Result<JobMessage> {
        let first = self.runs.partition_point(|run| Some(run.0) <= after);
        let start = first.checked_sub(1).map_or(0, |before| self.runs[before].1);
        let last = first + self.runs[first..].partition_point(|run| run.1 < start + about_bytes);
        let (through, end) = match self.runs.get(last..) {
            Some(&[(target, end), _, ..]) => (Some(target), end),
            _ => (None, self.file.bytes()),
        };
        Ok(message(&through, self.file.read(start, end - start).await?))
    }
}

impl Worker {
    /// The page after the target `after`, packed, and the target at which it ends if more follow.
    pub(super) async fn merged_edges(
        self: &Arc<Self>,
        record: &Record,
        after: Option<PointId>,
    ) -> Result<JobMessage> {
        record.must_be(JobState::Done, "give edges")?;
        let Some(crew) = record.crew.lock().clone() else {
            let kind = record.spec.kind();
            return Err(Error::invalid(format!("a {kind} job has no edges to give")));
        };
        let about_bytes = PAGE_BYTES / crew.members.len() as u64;
        let ask = Ask::Share(crew.run, Order::Edges(after, about_bytes));
        let asked = (crew.members.iter()).map(|it| self.ask_patiently::<Option<PointId>>(it, &ask));
        let pages = try_join_all(Vec::from_iter(asked)).await;
        let pages = pages.map_err(|why| why.context("a part of the result cannot be read"))?;
        blocking(move || {
            // Only so far has every member been heard.
            let next = pages.iter().filter_map(|page| page.0).min();
            let is_due = |it: &Edge| Some(it.target) > after && next.is_none_or(|n| it.target <= n);
            let (mut edges, mut packed) = (Vec::new(), Vec::new());
            for (_, page) in &pages {
                edges.extend(Edge::unpack_all(&mut &page[..])?.into_iter().filter(is_due));
            }
            // The sort is stable, so the nearest source of each target stays first.
            edges.sort_by_key(|edge| edge.target);
            edges.iter().for_each(|edge| edge.pack(&mut packed));
            Ok(message(&next, packed.into()))
        })
        .await
    }
}
