//! Attention on the host's cores. A task is one panel of queries and one slice of the pairs.

use rayon::prelude::*;
use sheaf_core::Result;

use super::{Attention, Partial, lone, panel, precise};
use crate::simd::{Level, Simd, with_simd};

/// A task's running sums are f32, so it takes no more pairs than this.
const MAX_TASK_PAIRS: usize = 4096;
/// With fewer, laying out the queries and merging the result would cost as much as the pass.
const MIN_TASK_PAIRS: usize = 64;
/// The least work that is worth waking a thread for, in products of two numbers.
const MIN_TASK_PRODUCTS: usize = 1 << 21;
/// Reading a number from memory takes about as long as so many products.
const PRODUCTS_TO_READ: usize = 8;
/// Tasks for each thread, so that a slow core holds up little.
const THREAD_TASKS: usize = 4;

/// Calls `$pass` with as few registers to a panel as hold the task's queries.
macro_rules! with_registers {
    ($simd:ident, $module:ident::$pass:ident($task:ident $(, $more:ident)?)) => {
        match $task.queries.len().div_ceil(S::LANES) {
            3.. if const { S::LINE_REGISTERS >= 4 } => $module::$pass::<S, 4>($simd, $task $(, $more)?),
            2.. if const { S::LINE_REGISTERS >= 2 } => $module::$pass::<S, 2>($simd, $task $(, $more)?),
            _ => $module::$pass::<S, 1>($simd, $task $(, $more)?),
        }
    };
}

#[inline(always)]
fn attend_panel<S: Simd>(simd: S, task: &Attention<'_>) -> Partial {
    with_registers!(simd, panel::attend(task))
}

#[inline(always)]
fn sift_panel<S: Simd>(simd: S, task: &Attention<'_>, reach: f64) -> Partial {
    with_registers!(simd, precise::sift(task, reach))
}

fn panel_queries<S: Simd>(_: S) -> usize {
    S::LINE_REGISTERS * S::LANES
}

/// What [`crate::Device::attend`] is on a CPU.
pub fn in_f32(level: Level, attention: &Attention<'_>) -> Result<Partial> {
    attention.check()?;
    Ok(in_tasks(level, attention, &|task| {
        // A panel takes as long for one query as for a register full of them.
        if 2 * task.queries.len() < level.lanes() {
            return with_simd!(level, |simd| lone::attend(simd, task));
        }
        with_simd!(level, |simd| attend_panel(simd, task))
    }))
}

/// The same with logits and sums in f64, if no key is longer than `key_length`.
pub(super) fn in_f64(level: Level, attention: &Attention<'_>, key_length: f64) -> Partial {
    in_tasks(level, attention, &|task| {
        let queries = task.queries.len();
        let reaches = (0..queries).map(|query| task.reach_in_f32(query, key_length));
        let reach = reaches.fold(0.0, f64::max);
        if 4 * queries < level.lanes() || reach.is_infinite() {
            let pairs = Vec::from_iter((0..task.key_rows.len()).map(|at| task.pair(at)));
            let mut partial = task.nothing();
            precise::attend_precisely(task.queries, task.heads, task.scale, &pairs, &mut partial);
            return partial;
        }
        with_simd!(level, |simd| sift_panel(simd, task, reach))
    })
}

fn in_tasks(
    level: Level,
    attention: &Attention<'_>,
    pass: &(dyn Fn(&Attention<'_>) -> Partial + Sync),
) -> Partial {
    let (queries, pairs) = (attention.queries.len(), attention.key_rows.len());
    let mut whole = attention.nothing();
    if queries == 0 || pairs == 0 {
        return whole;
    }
    let panel_queries = with_simd!(level, |simd| panel_queries(simd));
    let panels = queries.div_ceil(panel_queries);
    let pair_numbers = attention.keys.dimensions + attention.values.dimensions;
    let products = (pairs * pair_numbers).saturating_mul(queries.max(PRODUCTS_TO_READ));
    let tasks = (products / MIN_TASK_PRODUCTS).min(THREAD_TASKS * rayon::current_num_threads());
    let slices = tasks.div_ceil(panels).min(pairs / MIN_TASK_PAIRS);
    let slices = slices.max(pairs.div_ceil(MAX_TASK_PAIRS));
    let of_panel = |panel: usize| {
        let queries = panel * panel_queries..queries.min((panel + 1) * panel_queries);
        let of_slice = |slice: usize| {
            let pairs = pairs * slice / slices..pairs * (slice + 1) / slices;
            pass(&attention.piece(queries.clone(), pairs))
        };
        let results = (0..slices).into_par_iter().with_max_len(1).map(of_slice);
        results.reduce_with(|mut first, second| {
            first.merge(&second);
            first
        })
    };
    let results = (0..panels).into_par_iter().with_max_len(1).map(of_panel);
    let results: Vec<_> = results.collect();
    for (panel, result) in results.iter().flatten().enumerate() {
        whole.merge_at(panel * panel_queries, result);
    }
    whole
}
