//! The edges that end in one worker's rows.

use sheaf_core::{Error, Result};

/// An edge, along which a row flows from `source` to `target`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// A row of the worker that holds it.
    pub source: u32,
    /// A row of this worker.
    pub target: u32,
    /// It matters only to a layer with `edge_weight`.
    pub weight: f32,
}

/// The edges into one worker's rows, apart by the worker that they come from.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) rank: usize,
    pub(crate) targets: Vec<Target>,
    /// By rank. Layers differ on self-loops, so those are only counted, in `targets`.
    pub(crate) inflows: Vec<Inflow>,
}

/// What ends in one row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Target {
    /// Edges from other rows.
    pub others: Tally,
    pub loops: Tally,
    pub last_loop_weight: f32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub edges: u64,
    pub weight: f64,
}

/// The edges from one worker, in order of target.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inflow {
    /// Empty until they are added.
    pub starts: Vec<u32>,
    pub sources: Vec<u32>,
    pub weights: Vec<f32>,
}

impl Graph {
    /// What an edge takes, once it has been added.
    pub const EDGE_BYTES: u64 = 8;

    /// No edges yet, into the `rows` of the worker that has this `rank` among `ranks`.
    pub fn new(rank: usize, ranks: usize, rows: usize) -> Self {
        Self {
            rank,
            targets: vec![Target::default(); rows],
            inflows: vec![Inflow::default(); ranks],
        }
    }

    /// What it takes beside its edges.
    pub fn bytes(ranks: usize, rows: u64) -> u64 {
        (rows + 1) * (size_of::<Target>() + 4 * (ranks + 1)) as u64
    }

    /// Adds all the edges that come from the worker of this `rank`. One that repeats counts twice.
    pub fn add(&mut self, rank: usize, links: &[Link]) -> Result<()> {
        let rows = self.targets.len();
        if u32::try_from(links.len()).is_err() {
            let message = format!("more than {} edges join one worker to another", u32::MAX);
            return Err(Error::invalid(message));
        }
        let is_new = self
            .inflows
            .get(rank)
            .is_some_and(|it| it.starts.is_empty());
        if !is_new || links.iter().any(|link| link.target as usize >= rows) {
            return Err(Error::internal("edges do not fit their graph"));
        }
        let is_own = rank == self.rank;
        let is_loop = |link: &Link| is_own && link.source == link.target;
        let mut starts = vec![0; rows + 1];
        for link in links {
            let target = &mut self.targets[link.target as usize];
            let tally = if is_loop(link) {
                target.last_loop_weight = link.weight;
                &mut target.loops
            } else {
                starts[link.target as usize + 1] += 1;
                &mut target.others
            };
            tally.edges += 1;
            tally.weight += f64::from(link.weight);
        }
        for row in 0..rows {
            starts[row + 1] += starts[row];
        }
        let (mut next, edges) = (starts.clone(), starts[rows] as usize);
        let (mut sources, mut weights) = (vec![0; edges], vec![0.0; edges]);
        for link in links.iter().filter(|link| !is_loop(link)) {
            let at = &mut next[link.target as usize];
            (sources[*at as usize], weights[*at as usize]) = (link.source, link.weight);
            *at += 1;
        }
        self.inflows[rank] = Inflow {
            starts,
            sources,
            weights,
        };
        Ok(())
    }

    /// The number of edges, with self-loops.
    pub fn edges(&self) -> u64 {
        let targets = self.targets.iter();
        targets.map(|it| it.others.edges + it.loops.edges).sum()
    }
}
