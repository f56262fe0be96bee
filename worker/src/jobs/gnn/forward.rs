//! The layers. In each, every member's block goes once round the ring, and each stop takes in the
//! edges that start in it.

use std::sync::Arc;

use bytes::Bytes;
use sheaf_core::{Error, Result};
use sheaf_gnn::{Graph, Model, Pass, Processor};
use tokio_util::sync::CancellationToken;

use super::Held;
use crate::jobs::task::Task;

/// Gives the output for each of this member's points. Every member must call it.
pub(super) async fn run(
    task: &Task,
    model: Held<Arc<Model>>,
    mut graph: Held<Graph>,
) -> Result<Held<Vec<f32>>> {
    let (rank, ranks, depth) = (task.group.rank(), task.group.size(), model.value.depth());
    let (rows, points) = (task.rows.clone(), task.rows.len() as u64);
    graph.memory.extend(model.memory);
    let start = move || {
        let Held { value, memory } = graph;
        let value = Pass::new(model.value, value, rows.vectors(0..rows.len()))?;
        Ok(Held { value, memory })
    };
    let mut pass = task.compute(start).await?;
    for layer in 1..=depth {
        task.stage(&format!("layer {layer} of {depth}"), points);
        let mut left = points;
        let mut block;
        (pass, block) = step(task, pass, move |pass, processor| {
            pass.begin(processor)?;
            let block = pass.block().filter(|_| ranks > 1);
            Ok(block.map(|it| Bytes::copy_from_slice(bytemuck::cast_slice(it))))
        })
        .await?;
        for hops in 1..ranks {
            let Some(sent) = block.take() else {
                break;
            };
            let (came, from) = (task.pass_long(sent).await?, (rank + ranks - hops) % ranks);
            (pass, block) = step(task, pass, move |pass, processor| {
                match bytemuck::try_cast_slice(&came) {
                    Ok(numbers) => pass.absorb(processor, from, numbers)?,
                    Err(_) => pass.absorb(processor, from, &bytemuck::pod_collect_to_vec(&came))?,
                }
                Ok((hops + 1 < ranks).then_some(came))
            })
            .await?;
            task.advance(points / ranks as u64);
            left -= points / ranks as u64;
        }
        (pass, ()) = step(task, pass, |pass, processor| pass.finish(processor)).await?;
        task.advance(left);
    }
    Ok(Held {
        value: pass.value.into_rows(),
        memory: pass.memory,
    })
}

/// Does `work` in the background, where it ends soon after this future is dropped.
async fn step<T: Send + 'static>(
    task: &Task,
    mut pass: Held<Pass>,
    work: impl FnOnce(&mut Pass, Processor<'_>) -> Result<T> + Send + 'static,
) -> Result<(Held<Pass>, T)> {
    let (device, dropped) = (
        task.worker.hardware.device.clone(),
        CancellationToken::new(),
    );
    let _guard = dropped.clone().drop_guard();
    task.compute(move || {
        let go_on = || match dropped.is_cancelled() {
            true => Err(Error::unavailable("the job has ended")),
            false => Ok(()),
        };
        let processor = Processor {
            device: device.as_ref(),
            go_on: &go_on,
        };
        let outcome = work(&mut pass.value, processor)?;
        Ok((pass, outcome))
    })
    .await
}
