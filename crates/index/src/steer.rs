//! What the owner of a collection does to keep its lists or graphs fit and tuned.

use std::sync::{Arc, atomic::AtomicU64};

use parking_lot::{Mutex, RwLock};
use rand::{
    SeedableRng,
    rngs::StdRng,
    seq::{IteratorRandom, SliceRandom},
};
use sheaf_core::{Error, Hit, Result, Wiring, limits};
use sheaf_kernels::{Rows, background::give_way};

use crate::{
    Collection,
    asked::{Asked, KEPT_QUERIES, Use},
    ivf::{MIN_ROWS, Model},
    part::{Index, Method, Part},
    trials,
};

/// Distinct queries of clients that are enough to tune on, and to check with.
const MIN_TUNING_QUERIES: usize = 300;
const MIN_CHECKING_QUERIES: usize = 100;
/// Rows that stand in for those in a check.
const CHECKING_ROWS: usize = 300;
/// The k of a check.
const CHECKED_K: usize = 10;

/// What a collection shares with those that are made of its parts.
#[derive(Default)]
pub struct Steering {
    method: RwLock<Method>,
    /// Rows that were given links by a search, since that was last asked.
    pub(crate) linked_rows: AtomicU64,
    asked: Mutex<Asked>,
}

impl Steering {
    pub(crate) fn asked_bytes(&self) -> u64 {
        self.asked.lock().bytes()
    }

    pub(crate) fn record(&self, queries: Rows<'_>) {
        // A sample need not be whole, and no search should wait for it.
        if let Some(mut asked) = self.asked.try_lock() {
            asked.record(queries);
        }
    }
}

impl Collection {
    /// Has later folds give large parts the lists of `model`, one at a time, or exact codes if there
    /// is none. Until its turn comes, a part answers from what it has.
    pub fn follow(&self, model: Option<Arc<Model>>) -> Result<()> {
        if model.as_ref().is_some_and(|model| model.spec != self.spec) {
            return Err(Error::invalid("the IVF model is for other vectors"));
        }
        *self.steering.method.write() = model.map_or(Method::Exact, Method::Lists);
        Ok(())
    }

    /// The same with graphs. [`Collection::follow`] ends it.
    pub fn follow_graphs(&self, wiring: Wiring) -> Result<()> {
        wiring.check()?;
        let (dimensions, most) = (self.spec.dimensions, limits::MAX_HNSW_DIMENSIONS);
        limits::at_most("dimensions of an HNSW index", dimensions, most)?;
        *self.steering.method.write() = Method::Graphs(wiring);
        Ok(())
    }

    /// The model that it follows.
    pub fn model(&self) -> Option<Arc<Model>> {
        match self.method() {
            Method::Lists(model) => Some(model),
            Method::Exact | Method::Graphs(_) => None,
        }
    }

    /// The wiring of the graphs that it follows.
    pub fn wiring(&self) -> Option<Wiring> {
        match self.method() {
            Method::Graphs(wiring) => Some(wiring),
            Method::Exact | Method::Lists(_) => None,
        }
    }

    pub(crate) fn method(&self) -> Method {
        self.steering.method.read().clone()
    }

    /// The rows of its largest parts, once it has so many `rows`: what a [`crate::ivf::Recipe`] is for.
    pub fn part_rows(&self, rows: usize) -> usize {
        // Long vectors in little memory would otherwise never make a part that is worth lists.
        rows.min(self.max_part_rows.max(2 * MIN_ROWS))
    }

    /// The vectors of up to `count` points, which `seed` picks and shuffles.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<f32> {
        let parts = self.snapshot();
        let rows = pick(&parts, count, seed, |_| true).into_iter();
        let mut values = Vec::with_capacity(rows.len() * self.spec.dimensions);
        for (part, row) in rows {
            give_way();
            values.extend(part.table.vectors().row(row));
        }
        values
    }

    /// How far its rows lie from their centroids, as a multiple of how far the model's sample did.
    /// It is a little over 1 while the data stays as it was. `None` if no part has the model's lists.
    pub fn drift(&self) -> Option<f32> {
        let (model, mut rows, mut sum) = (self.model()?, 0.0, 0.0);
        for part in self.snapshot().iter() {
            if let Some(lists) = part.lists().filter(|it| Arc::ptr_eq(&it.model, &model)) {
                rows += part.live.count() as f32;
                sum += part.live.count() as f32 * lists.misfit;
            }
        }
        // Rounding alone moves a centroid by about this, in units of the data's spread.
        (rows > 0.0).then(|| sum / rows / model.misfit.max(0.01))
    }

    /// Tunes one part on the latest queries of clients, if they have asked enough since its last turn:
    /// the one with the most rows times such queries. False if there is none. It costs about 1,300 exact
    /// queries of that part.
    pub fn tune(&self) -> Result<bool> {
        let (parts, asked) = (self.snapshot(), self.steering.asked.lock().clone());
        let turns = parts.iter().filter_map(|part| {
            let curves = part.curves()?;
            let tuned_at = curves.by_clients.read().as_ref().map(|it| it.1);
            let since = asked.count.saturating_sub(tuned_at.unwrap_or(0));
            let is_due = tuned_at.is_none() || since >= KEPT_QUERIES as u64;
            // A new part has not missed the queries that are no longer kept.
            let missed = tuned_at.map_or(since.min(KEPT_QUERIES as u64), |_| since);
            let need = missed.saturating_mul(part.live.count() as u64);
            is_due.then_some((need, part, curves))
        });
        let Some((_, part, curves)) = turns.max_by_key(|&(need, ..)| need) else {
            return Ok(false);
        };
        let rows = part.table.vectors();
        let values = &asked.distinct(rows.dimensions, Use::Tuning);
        let queries = Rows { values, ..rows };
        if queries.len() < MIN_TUNING_QUERIES {
            return Ok(false);
        }
        let device = self.device.as_ref();
        let curve = match &part.index {
            Index::Ivf(lists) => lists.measure(device, rows, queries, &[])?,
            Index::Hnsw(graph) => graph.measure(device, rows, queries, &[])?,
            Index::Tail | Index::Flat(_) => return Ok(false),
        };
        *curves.by_clients.write() = Some((curve, asked.count));
        Ok(true)
    }

    /// The share of the ten nearest that a search for `recall` really finds, of queries that no part
    /// was tuned on: clients' if there are enough, and else points. `None` if every part is exact.
    pub fn measure(&self, recall: f32) -> Result<Option<f32>> {
        let (parts, dimensions) = (self.snapshot(), self.spec.dimensions);
        if parts.iter().all(|part| part.curves().is_none()) {
            return Ok(None);
        }
        let asked = self.steering.asked.lock().clone();
        let (mut queries, mut selves) = (asked.distinct(dimensions, Use::Checking), Vec::new());
        if queries.len() < MIN_CHECKING_QUERIES * dimensions {
            queries.clear();
            for (part, row) in pick(&parts, CHECKING_ROWS, asked.count, trials::is_held_out) {
                queries.extend(part.table.vectors().row(row));
                selves.push(part.table.ids()[row]);
            }
        }
        let search = |recall: f32| -> Result<Vec<Vec<Hit>>> {
            let k = CHECKED_K + usize::from(!selves.is_empty());
            let mut answers = self.search_parts(&parts, &queries, &selves, k, recall.into())?;
            for (hits, own) in answers.iter_mut().zip(&selves) {
                hits.retain(|hit| hit.id != *own);
                hits.truncate(CHECKED_K);
            }
            Ok(answers)
        };
        let (mut found, mut wanted) = (0, 0);
        for (hits, truth) in search(recall)?.iter().zip(search(1.0)?) {
            let last = truth.last().map_or(f32::INFINITY, |hit| hit.distance);
            found += hits.iter().filter(|hit| hit.distance <= last).count();
            wanted += truth.len();
        }
        Ok((wanted > 0).then(|| found as f32 / wanted as f32))
    }
}

/// Up to `count` of the live rows that are `eligible`, in random order.
fn pick(
    parts: &[Part],
    count: usize,
    seed: u64,
    eligible: fn(usize) -> bool,
) -> Vec<(&Part, usize)> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let rows = parts
        .iter()
        .flat_map(|part| part.live.iter().map(move |row| (part, row)));
    let mut rows = rows.filter(|&(_, row)| eligible(row)).sample(rng, count);
    rows.shuffle(rng);
    rows
}
