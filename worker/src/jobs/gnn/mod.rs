//! A graph network's forward pass, into a new collection. `docs/gnn.md` is its manual.
//!
//! Each member loads the model, collects the `graph` of the edges that end in its own points, takes
//! them `forward` through the layers, and loads its `output` into a collection that clients do not
//! see. Rank 0 has created that, and publishes it once all are done.

mod forward;
mod graph;
mod output;

use std::sync::Arc;

use futures::{FutureExt, future::try_join};
use serde_json::json;
use sheaf_collective::Sum;
use sheaf_core::{
    Error, ErrorKind, Result, VectorSpec,
    gnn::{Gnn, GraphSource, WEIGHTS},
};
use sheaf_gnn::{Design, Graph, Model, Pass};

use super::{
    kinds::Demand,
    knn,
    task::{Outcome, Task, passing_bytes},
};
use crate::{
    Worker,
    background::{Need, Reservation},
    read::ring_error,
};

/// Something that takes memory, with its reservation. Work that outlasts a cancelled job has both.
struct Held<T> {
    value: T,
    memory: Vec<Reservation>,
}

/// Products and aggregations pass through memory that a GPU keeps anyway.
fn in_ram(ram_bytes: u64) -> Need {
    Need {
        device_bytes: 0,
        ram_bytes,
    }
}

fn reserve(task: &Task, what: &str, bytes: u64) -> Result<Reservation> {
    let reserved = task.worker.reserve(in_ram(bytes));
    reserved.map_err(|error| error.context(format_args!("no room for {what}")))
}

/// Refuses what can be known to fail. The size of the ring is not known yet, so this is a least need.
pub(super) fn need(worker: &Worker, gnn: &Gnn, vectors: VectorSpec, rows: u64) -> Result<Demand> {
    gnn.check()?;
    let (design, catalog) = (
        Design::new(&gnn.model, vectors.dimensions)?,
        worker.view().catalog,
    );
    catalog.needs_format(3)?;
    if catalog.collection(&gnn.into).is_ok() {
        let message = format!("Collection `{}` already exists!", gnn.into);
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let each = match gnn.graph {
        GraphSource::Neighbours { k, .. } => knn::need(vectors, k),
        GraphSource::Uploaded => in_ram(0),
    };
    Ok(Demand {
        each,
        spread_ram_bytes: Pass::bytes(&design, rows),
    })
}

pub(super) async fn run(task: &Task, gnn: &Gnn) -> Result<Outcome> {
    let now = || task.worker.clock.now().as_secs_f64();
    let started = now();
    let model = load_model(task, gnn).boxed().await?;
    let (design, loaded) = (model.value.design().clone(), now());
    let spec = VectorSpec::new(design.outputs(), gnn.metric)?;
    let compute = async {
        // Before the graph, which may take hours.
        let memory = reserve(task, "the layers", pass_bytes(task, &design))?;
        let mut graph = graph::collect(task, gnn.graph, design.weighs_edges()).await?;
        graph.memory.push(memory);
        let mut edges = vec![graph.value.edges()];
        (task.operation().allreduce(&mut edges, Sum).await).map_err(ring_error)?;
        let linked = now();
        Ok((
            forward::run(task, model, graph).await?,
            edges[0],
            linked,
            now(),
        ))
    };
    // Unboxed, the futures of the stages would overflow a debug build's stack.
    let claim = output::claim(task, &gnn.into, spec);
    let (claim, (rows, edges, linked, computed)) = try_join(claim.boxed(), compute.boxed()).await?;
    output::store(task, &gnn.into, claim, spec, rows)
        .boxed()
        .await?;
    Ok(Outcome::summary(json!({
        "into": gnn.into,
        "points": task.counts.iter().sum::<u64>(),
        "edges": edges,
        "dimensions": spec.dimensions,
        "seconds": {
            "model": loaded - started,
            "graph": linked - loaded,
            "forward": computed - linked,
            "store": now() - computed,
        },
    })))
}

async fn load_model(task: &Task, gnn: &Gnn) -> Result<Held<Arc<Model>>> {
    task.stage("model", 0);
    let design = Design::new(&gnn.model, task.listed.spec.dimensions)?;
    let bytes = Model::bytes(&design, task.input_bytes(WEIGHTS));
    let memory = vec![reserve(task, "the model", bytes)?];
    let file = task.input(WEIGHTS).await?;
    task.compute(move || {
        let value = Arc::new(Model::load(design, &file)?);
        Ok(Held { value, memory })
    })
    .await
}

/// All that the pass takes but its edges.
fn pass_bytes(task: &Task, design: &Design) -> u64 {
    let (rows, ranks) = (task.rows.len() as u64, task.group.size());
    let most_rows = task.counts.iter().copied().max().filter(|_| ranks > 1);
    let travelling = most_rows.map_or(0, |rows| passing_bytes(Pass::block_bytes(design, rows)));
    Pass::bytes(design, rows) + Graph::bytes(ranks, rows) + travelling
}
