//! One index: built as a lone worker would build it, checked, and timed.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use sheaf_core::{Codes, Metric, Payload, PointId, Points, VectorSpec, memory::DeviceKind};
use sheaf_index::Collection;
use sheaf_kernels::Device;

use super::{
    Measured, Run, ask::Work, measured::FALLBACK, timing::Times, truth::Truth, vectors::Vectors,
    witness::Witness,
};
use crate::search::{Built, timed};

/// Gives `keep` a result for each recall and each batch size, as soon as it is measured.
pub(super) fn measure(
    run: &Run<'_>,
    device: Arc<dyn Device>,
    metric: Metric,
    codes: Codes,
    keep: &mut dyn FnMut(Measured),
) -> Result<()> {
    let (plan, spec) = (&run.plan, VectorSpec::new(run.plan.dimensions, metric)?);
    let device = Arc::new(Witness::new(device, run.watch.clone(), plan.k));
    let mut vectors = Vectors::new(plan.dimensions);
    let queries = vectors.next(plan.queries);
    let checked = &queries[..plan.checked_queries() * plan.dimensions];
    let mut truth = Truth::new(spec, plan.k, checked);
    let built = Built::fill(spec, device.clone(), &device.trainer(), codes, || {
        run.watch.check()?;
        let values = vectors.next(vectors.batch_rows().min(plan.rows - truth.rows));
        if values.is_empty() {
            return Ok(None);
        }
        let mut points = Points::default();
        for (id, vector) in (truth.rows as u64..).zip(values.chunks(plan.dimensions)) {
            points.push(&spec, PointId::Integer(id), vector, Payload::new())?;
        }
        truth.add(values);
        Ok(Some(points))
    })?;

    for &target in plan.recalls(codes) {
        for &batch in &plan.batches {
            // The last batch is filled from the first, so that all calls are alike.
            let numbers = plan.queries.next_multiple_of(batch) * plan.dimensions;
            let queries = Vec::from_iter(queries.iter().copied().cycle().take(numbers));
            let calls = Vec::from_iter(queries.chunks(batch * plan.dimensions));
            let recall = check(run, &built.collection, &truth, &calls, target)?;
            let (times, served) = device.serves(codes, || {
                let mut asked = 0;
                let times = Times::take(&run.machine.setup, &run.watch, calls.len(), |at| {
                    let (queries, mut took) = (calls[at % calls.len()], Duration::ZERO);
                    timed(&mut took, || {
                        built.collection.search_for(queries, plan.k, target)
                    })?;
                    asked += batch;
                    Ok(took)
                })?;
                Ok((times, asked))
            })?;
            let operation = match codes {
                _ if !served.by_index => FALLBACK,
                Codes::Flat => "exact_search",
                Codes::Ivf(_) => "ivf_search",
                Codes::Hnsw(_) => "hnsw_search",
            };
            keep(Measured {
                gpu_enabled: served.by_device && device.kind() == DeviceKind::Gpu,
                target_recall: (target < 1.0).then_some(target),
                recall: Some(recall),
                index_mb: Some(built.device_bytes() as f64 / 1e6),
                build_secs: Some(built.took.as_secs_f64()),
                ..Measured::new(run, Work::Search(metric, codes), operation, batch, &times)?
            });
        }
    }
    Ok(())
}

/// The recall of the first of the very `calls` that are to be timed.
fn check(
    run: &Run<'_>,
    collection: &Collection,
    truth: &Truth,
    calls: &[&[f32]],
    target: f32,
) -> Result<f64> {
    let (k, checked) = (run.plan.k, run.plan.checked_queries());
    let (mut calls, mut answers, mut right) = (calls.iter(), Vec::new().into_iter(), 0);
    for at in 0..checked {
        run.watch.check()?;
        if answers.len() == 0
            && let Some(queries) = calls.next()
        {
            answers = collection.search_for(queries, k, target)?.into_iter();
        }
        let hits = answers.next().unwrap_or_default();
        right += truth.mark(collection, at, &hits, target == 1.0)?;
    }
    Ok(right as f64 / (k * checked) as f64)
}
