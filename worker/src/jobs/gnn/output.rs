//! The new collection: claimed first, filled by every member, and published last.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future::join_all, stream};
use serde::de::IgnoredAny;
use sheaf_core::{Error, Payload, Points, Result, Schema, VectorSpec};
use sheaf_index::Frozen;

use super::{Held, reserve};
use crate::{
    Worker,
    catalog::unfinished::handle,
    jobs::{calls::Ask, task::Task},
    log::Unfinished,
    peers::blame,
    read::ring_error,
};

/// One bulk load has about so many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// One is encoded while others wait for the store.
const BATCHES_AT_ONCE: usize = 4;
/// A batch is held as points, as rows, as a segment, and as it is read back.
const BATCH_COPIES: usize = 4;
/// What a point takes in each of those, beside its vector and its payload.
const POINT_BYTES: usize = 128;
/// How often a silent worker is asked for its release, and the pause in which it may be marked out.
const MAX_ASKINGS: usize = 30;
const ASKING_PAUSE: Duration = Duration::from_secs(1);

/// On rank 0, creates the collection. It keeps the vector's name and the payload indexes, so that the
/// same queries work on it.
pub(super) async fn claim(task: &Task, name: &str, spec: VectorSpec) -> Result<Option<Unfinished>> {
    if task.group.rank() != 0 {
        return Ok(None);
    }
    let (worker, source) = (&task.worker, &task.schema);
    refuse_older_workers(worker).boxed().await?;
    let schema = Schema {
        vector_name: source.vector_name.clone(),
        indexes: source.indexes.clone(),
        ..Schema::default()
    };
    (Unfinished::create(worker, (name, &task.job), spec, schema)
        .boxed()
        .await)
        .map(Some)
}

/// A worker of an older release would show the collection, even if it is not in the job's ring.
async fn refuse_older_workers(worker: &Arc<Worker>) -> Result<()> {
    let mut outcome = Ok(());
    for _ in 0..MAX_ASKINGS {
        let catalog = worker.view().catalog;
        let asked = (catalog.seats.iter())
            .map(|seat| worker.try_asking::<IgnoredAny>(&seat.member, &Ask::List, Bytes::new()));
        let answers = join_all(Vec::from_iter(asked)).await;
        outcome = Ok(());
        for (seat, answer) in catalog.seats.iter().zip(answers) {
            match answer {
                Ok(answer) => _ = answer.map_err(|error| blame(&seat.member, error))?,
                // It must answer, or be marked out.
                Err(error) => {
                    worker.check(&seat.member).await;
                    outcome = Err(error.naming(&seat.member));
                }
            }
        }
        if outcome.is_ok() {
            break;
        }
        worker.clock.sleep(ASKING_PAUSE).await;
    }
    outcome
}

/// Every member must call it.
pub(super) async fn store(
    task: &Task,
    name: &str,
    claim: Option<Unfinished>,
    spec: VectorSpec,
    mut vectors: Held<Vec<f32>>,
) -> Result<()> {
    task.stage("store", task.rows.len() as u64);
    let rows = task.rows.clone();
    let (batches, most_bytes) = task.compute(move || Ok(cut(&rows, spec))).await?;
    // The layers are done, and the new points need their room.
    vectors.memory.clear();
    let bytes = 4 * vectors.value.capacity()
        + BATCH_COPIES * batches.len().min(BATCHES_AT_ONCE) * most_bytes;
    vectors
        .memory
        .push(reserve(task, "the output", bytes as u64)?);
    let (vectors, handle) = (Arc::new(vectors), handle(name, &task.job));
    if claim.is_some() {
        // Hours may have passed since the claim.
        refuse_older_workers(&task.worker).boxed().await?;
    }
    task.operation().barrier().await.map_err(ring_error)?;

    let loads = batches
        .into_iter()
        .map(|batch| load(task, &handle, spec, vectors.clone(), batch));
    let loads = stream::iter(Vec::from_iter(loads)).buffer_unordered(BATCHES_AT_ONCE);
    let loaded: Result<()> = loads.try_collect().await;
    loaded.map_err(|error| error.context(format_args!("cannot store `{name}`")))?;
    task.operation().barrier().await.map_err(ring_error)?;

    let Some(claim) = claim else {
        return Ok(());
    };
    // A member may outlive its coordinator, whose client has then been told that the job is lost.
    if task.worker.job_has_ended(&task.job).boxed().await {
        return Err(Error::unavailable("the job has ended"));
    }
    claim.publish().boxed().await
}

/// The rows of each batch, and the bytes of the largest.
fn cut(rows: &Frozen, spec: VectorSpec) -> (Vec<Range<usize>>, usize) {
    let (mut batches, mut first, mut bytes, mut most_bytes) = (Vec::new(), 0, 0, 0);
    for row in 0..rows.len() {
        bytes += POINT_BYTES + 4 * spec.dimensions + rows.payload(row).len();
        if bytes >= BATCH_BYTES || row + 1 == rows.len() {
            batches.push(first..row + 1);
            (first, bytes, most_bytes) = (row + 1, 0, bytes.max(most_bytes));
        }
    }
    (batches, most_bytes)
}

async fn load(
    task: &Task,
    handle: &str,
    spec: VectorSpec,
    vectors: Arc<Held<Vec<f32>>>,
    batch: Range<usize>,
) -> Result<()> {
    let (rows, count) = (task.rows.clone(), batch.len() as u64);
    let gather = move || {
        let mut points = Points::default();
        for row in batch {
            let vector = &vectors.value[row * spec.dimensions..][..spec.dimensions];
            let payload = Payload::copy_from_slice(rows.payload(row));
            points.push(&spec, rows.ids()[row], vector, payload)?;
        }
        Ok(points)
    };
    let points = task.compute(gather).await?;
    task.worker.load(handle, points).boxed().await?;
    task.advance(count);
    Ok(())
}
