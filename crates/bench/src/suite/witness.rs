//! A device that notes what an index asks of it.
//!
//! An index ranks every row on the host when that is quicker, and does not say so. A result must, so
//! the calls are counted here. They are also where a long build can be stopped.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use sheaf_core::{Bitmap, Error, Metric, Result, memory::DeviceKind};
use sheaf_kernels::{
    Codes, Device, Rows, Shortlist,
    graph::{HeldGraph, Links, Nodes, Reached, Walk, Walker},
    lists::{Found, HeldLists, ListQuery, Lists},
};

use super::timing::Watch;

/// A device, or something that it holds.
pub struct Witness<T> {
    inner: T,
    notes: Arc<Notes>,
}

/// What answered most of some queries.
#[derive(Debug, PartialEq, Eq)]
pub struct Served {
    /// The index's own codes.
    pub by_index: bool,
    /// Those, or exact codes that were made on the device for a batch.
    pub by_device: bool,
}

/// Queries, by what the device did for them.
struct Notes {
    watch: Watch,
    /// Lists that give a query fewer entries have not answered it.
    k: usize,
    shortlisted: AtomicUsize,
    left_to_the_host: AtomicUsize,
    listed: AtomicUsize,
    walked: AtomicUsize,
}

impl Witness<Arc<dyn Device>> {
    pub fn new(inner: Arc<dyn Device>, watch: Watch, k: usize) -> Self {
        let notes = Arc::new(Notes {
            watch,
            k,
            shortlisted: 0.into(),
            left_to_the_host: 0.into(),
            listed: 0.into(),
            walked: 0.into(),
        });
        Self { inner, notes }
    }

    /// The same device, for centroids. They are lists too, but a scan of them answers no query, so
    /// it is counted apart.
    pub fn trainer(&self) -> Self {
        Self::new(self.inner.clone(), self.notes.watch.clone(), self.notes.k)
    }

    /// Runs `ask`, which says how many queries it made of an index of these `codes`.
    pub fn serves<T>(
        &self,
        codes: sheaf_core::Codes,
        ask: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<(T, Served)> {
        let notes = &*self.notes;
        let counts = [
            &notes.shortlisted,
            &notes.left_to_the_host,
            &notes.listed,
            &notes.walked,
        ];
        counts.iter().for_each(|it| it.store(0, Relaxed));
        let (outcome, queries) = ask()?;
        let [shortlisted, left_to_the_host, listed, walked] = counts.map(|it| it.load(Relaxed));
        let is_shortlisted = shortlisted > left_to_the_host;
        let by_index = match codes {
            sheaf_core::Codes::Flat => is_shortlisted,
            sheaf_core::Codes::Ivf(_) => 2 * listed > queries,
            sheaf_core::Codes::Hnsw(_) => 2 * walked > queries,
        };
        let by_device = by_index || is_shortlisted;
        Ok((
            outcome,
            Served {
                by_index,
                by_device,
            },
        ))
    }

    fn of<T>(&self, hold: impl FnOnce() -> Result<T>) -> Result<Box<Witness<T>>> {
        self.notes.watch.check()?;
        let (inner, notes) = (hold()?, self.notes.clone());
        Ok(Box::new(Witness { inner, notes }))
    }
}

/// A collection's search asks for nothing but these.
impl Device for Witness<Arc<dyn Device>> {
    fn kind(&self) -> DeviceKind {
        self.inner.kind()
    }

    fn name(&self) -> String {
        self.inner.name()
    }

    fn uuid(&self) -> Option<String> {
        self.inner.uuid()
    }

    fn held_bytes(&self) -> u64 {
        self.inner.held_bytes()
    }

    fn fault(&self) -> Option<Error> {
        self.inner.fault()
    }

    fn encode(&self, metric: Metric, rows: Rows<'_>) -> Result<Box<dyn Codes>> {
        Ok(self.of(|| self.inner.encode(metric, rows))?)
    }

    fn hold(&self, lists: Lists) -> Result<Box<dyn HeldLists>> {
        Ok(self.of(|| self.inner.hold(lists))?)
    }

    fn hold_graph(&self, nodes: &Arc<Nodes>, links: &Arc<Links>) -> Result<Box<dyn HeldGraph>> {
        Ok(self.of(|| self.inner.hold_graph(nodes, links))?)
    }
}

impl Codes for Witness<Box<dyn Codes>> {
    fn bytes(&self) -> u64 {
        self.inner.bytes()
    }

    fn scan(&self, queries: Rows<'_>, k: usize, allowed: &Bitmap) -> Result<Vec<Shortlist>> {
        self.notes.watch.check()?;
        let lists = self.inner.scan(queries, k, allowed)?;
        let left = lists.iter().filter(|&it| *it == Shortlist::All).count();
        self.notes.left_to_the_host.fetch_add(left, Relaxed);
        self.notes
            .shortlisted
            .fetch_add(lists.len() - left, Relaxed);
        Ok(lists)
    }

    fn scan_nanos(&self, queries: usize, allowed: &Bitmap) -> f64 {
        self.inner.scan_nanos(queries, allowed)
    }
}

impl HeldLists for Witness<Box<dyn HeldLists>> {
    fn bytes(&self) -> u64 {
        self.inner.bytes()
    }

    fn scan(
        &self,
        queries: &[ListQuery<'_>],
        depth: usize,
        allowed: Option<&Bitmap>,
    ) -> Result<Vec<Vec<Found>>> {
        self.notes.watch.check()?;
        let found = self.inner.scan(queries, depth, allowed)?;
        let answered = found.iter().filter(|it| it.len() >= self.notes.k);
        self.notes.listed.fetch_add(answered.count(), Relaxed);
        Ok(found)
    }
}

impl HeldGraph for Witness<Box<dyn HeldGraph>> {
    fn bytes(&self) -> u64 {
        self.inner.bytes()
    }

    fn relink(&mut self, links: &Links, rows: &[u32]) -> Result<()> {
        self.inner.relink(links, rows)
    }

    fn links(&self) -> Result<Arc<Links>> {
        self.inner.links()
    }

    fn walk(&self, walkers: &[Walker<'_>], walk: Walk<'_>) -> Result<Vec<Vec<Reached>>> {
        self.notes.watch.check()?;
        self.notes.walked.fetch_add(walkers.len(), Relaxed);
        self.inner.walk(walkers, walk)
    }
}
