//! The edges that end in a member's points: first by id, and then by row.

use std::{mem::take, sync::Arc};

use bytes::Bytes;
use sheaf_core::{
    Edge, Error, PointId, Result,
    gnn::{EDGES, GraphSource},
};
use sheaf_gnn::{Graph, Link};
use sheaf_index::Frozen;
use sheaf_kernels::background::give_way;

use super::{Held, reserve};
use crate::jobs::task::Task;

/// An edge by id, in a list that may be twice as long as it needs to be.
const LISTED_EDGE_BYTES: u64 = 2 * size_of::<Edge>() as u64;
/// Memory is reserved for so many edges at a time, at least.
const STEP_EDGES: usize = 1 << 12;
/// Another member's id: packed as it comes and as it goes on, and unpacked.
const ID_BYTES: u64 = 2 * 17 + 2 * size_of::<PointId>() as u64;

/// Edges by the rank of their source, in the order that they came in.
struct Lists<'a> {
    task: &'a Task,
    held: Held<Vec<Vec<Edge>>>,
    /// Edges that there is still memory for.
    room: usize,
}

impl Lists<'_> {
    fn push(&mut self, edge: Edge) -> Result<()> {
        if self.room == 0 {
            let count: usize = self.held.value.iter().map(Vec::len).sum();
            self.room = STEP_EDGES.max(count / 8);
            let bytes = self.room as u64 * LISTED_EDGE_BYTES;
            let what = format!("more than {count} edges");
            self.held.memory.push(reserve(self.task, &what, bytes)?);
        }
        self.room -= 1;
        self.held.value[rank_of(self.task, edge.source)].push(edge);
        Ok(())
    }
}

fn rank_of(task: &Task, id: PointId) -> usize {
    if task.group.size() == 1 {
        0
    } else {
        task.rank_of(id)
    }
}

/// Every member must call it.
pub(super) async fn collect(task: &Task, source: GraphSource, weighs: bool) -> Result<Held<Graph>> {
    let (rank, ranks) = (task.group.rank(), task.group.size());
    let held = Held {
        value: vec![Vec::new(); ranks],
        memory: Vec::new(),
    };
    let mut lists = Lists {
        task,
        held,
        room: 0,
    };
    match source {
        GraphSource::Neighbours { k, recall } => {
            let (ids, metric) = (task.rows.ids(), task.listed.spec.metric);
            task.neighbours(k, recall, |first_row, found| {
                for (&target, hits) in ids[first_row..].iter().zip(found) {
                    for hit in hits {
                        lists.push(Edge {
                            source: hit.id,
                            target,
                            score: metric.score(hit.distance),
                        })?;
                    }
                }
                Ok(())
            })
            .await?;
        }
        GraphSource::Uploaded => {
            task.stage("edges", 0);
            task.each_edge(EDGES, |edges| {
                let mut own = edges
                    .into_iter()
                    .filter(|it| rank_of(task, it.target) == rank);
                own.try_for_each(|edge| lists.push(edge))
            })
            .await?;
        }
    }
    number(task, lists.held, weighs).await
}

/// Each member's ids go once round the ring, and every stop looks its sources up in them.
async fn number(task: &Task, lists: Held<Vec<Vec<Edge>>>, weighs: bool) -> Result<Held<Graph>> {
    let (rank, ranks, rows) = (task.group.rank(), task.group.size(), &task.rows);
    let most_rows = task.counts.iter().copied().max().unwrap_or(0);
    if u32::try_from(most_rows).is_err() {
        let message = format!("a worker has more than {} points", u32::MAX);
        return Err(Error::invalid(message));
    }
    let edges = lists.value.iter().map(Vec::len).sum::<usize>() as u64;
    let what = format!("{edges} edges");
    let (count, memory) = (
        rows.len(),
        vec![reserve(task, &what, edges * Graph::EDGE_BYTES)?],
    );
    let value = task
        .compute(move || Ok(Graph::new(rank, ranks, count)))
        .await?;
    let graph = Held { value, memory };
    let ids_bytes = if ranks > 1 { most_rows * ID_BYTES } else { 0 };
    let scratch = reserve(task, &what, edges * size_of::<Link>() as u64 + ids_bytes)?;
    let (mut state, mut packed) = ((graph, lists, scratch), Bytes::new());
    for step in 0..ranks {
        if step > 0 {
            packed = task.pass_long(packed).await?;
        }
        let (from, rows) = ((rank + ranks - step) % ranks, Arc::clone(rows));
        let work = move || {
            let (edges, mut theirs) = (take(&mut state.1.value[from]), Vec::new());
            let mut rest = &packed[..];
            while let Some(id) = PointId::unpack(&mut rest)? {
                theirs.push(id);
            }
            let sources = if step == 0 { rows.ids() } else { &theirs };
            state
                .0
                .value
                .add(from, &links(&edges, sources, &rows, weighs)?)?;
            if step == 0 && ranks > 1 {
                let mut own = Vec::new();
                rows.ids().iter().for_each(|id| id.pack(&mut own));
                packed = own.into();
            }
            Ok((state, packed))
        };
        (state, packed) = task.compute(work).await?;
    }
    Ok(state.0)
}

fn links(edges: &[Edge], sources: &[PointId], rows: &Frozen, weighs: bool) -> Result<Vec<Link>> {
    let mut links = Vec::with_capacity(edges.len());
    for (at, edge) in edges.iter().enumerate() {
        if at.is_multiple_of(256) {
            give_way();
        }
        let Edge { source, target, .. } = *edge;
        let fault = |why| Error::invalid(format!("the edge from {source} to {target} {why}"));
        let row = |ids, id| {
            let absent = || fault(format!("has an end that is not in the collection: {id}"));
            row_of(ids, id).ok_or_else(absent)
        };
        if weighs && !edge.score.is_finite() {
            return Err(fault("has no score, which `edge_weight` needs".into()));
        }
        links.push(Link {
            source: row(sources, source)?,
            target: row(rows.ids(), target)?,
            weight: if weighs { edge.score } else { 1.0 },
        });
    }
    Ok(links)
}

/// Ids often count up from the first, which spares the search.
fn row_of(ids: &[PointId], id: PointId) -> Option<u32> {
    if let (Some(&PointId::Integer(first)), PointId::Integer(number)) = (ids.first(), id)
        && let Ok(row) = u32::try_from(number.wrapping_sub(first))
        && ids.get(row as usize) == Some(&id)
    {
        return Some(row);
    }
    ids.binary_search(&id).ok().map(|row| row as u32)
}
