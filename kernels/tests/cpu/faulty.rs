//! A CPU with one planted fault, which the checker of that operation must catch.

use std::sync::Arc;

use sheaf_core::{Bitmap, Metric, Result, memory::DeviceKind};
use sheaf_kernels::{
    Codes, Cpu, Device, Rows, Shortlist,
    attention::{Attention, Partial},
    graph::{HeldGraph, Links, Nodes, Reached, Walk, Walker},
    lists::{Found, HeldLists, ListQuery, Lists},
};

/// For each query, what it finds.
pub type Answers<T> = Result<Vec<Vec<T>>>;
/// Spoils a correct shortlist, given k.
pub type CodesFault = fn(&mut Shortlist, usize);
/// Scans as [`HeldLists::scan`] does, but wrongly.
pub type ListsFault =
    fn(&dyn HeldLists, &[ListQuery<'_>], usize, Option<&Bitmap>) -> Answers<Found>;
/// Walks as [`HeldGraph::walk`] does, but wrongly.
pub type GraphFault = fn(&dyn HeldGraph, &[Walker<'_>], Walk<'_>) -> Answers<Reached>;
/// Changes what is asked, before the CPU attends.
pub type AttentionFault = fn(&mut Attention<'_>);

pub struct Faulty(pub Cpu, pub Fault);

pub enum Fault {
    Codes(CodesFault),
    Lists(ListsFault),
    /// It also walks a copy of the links, as a card does, and never takes over a change.
    Graph(GraphFault),
    Attention(AttentionFault),
}

/// Passes each query's answer through `change`.
pub fn spoil<T>(answers: Answers<T>, change: fn(&mut Vec<T>)) -> Answers<T> {
    let mut answers = answers?;
    answers.iter_mut().for_each(change);
    Ok(answers)
}

/// What the device holds, and its fault.
struct Spoiled<T: ?Sized, F>(Box<T>, F);

impl Device for Faulty {
    fn kind(&self) -> DeviceKind {
        self.0.kind()
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn uuid(&self) -> Option<String> {
        self.0.uuid()
    }

    fn held_bytes(&self) -> u64 {
        self.0.held_bytes()
    }

    fn encode(&self, metric: Metric, rows: Rows<'_>) -> Result<Box<dyn Codes>> {
        let codes = self.0.encode(metric, rows)?;
        Ok(match self.1 {
            Fault::Codes(fault) => Box::new(Spoiled(codes, fault)),
            _ => codes,
        })
    }

    fn hold(&self, lists: Lists) -> Result<Box<dyn HeldLists>> {
        let held = self.0.hold(lists)?;
        Ok(match self.1 {
            Fault::Lists(fault) => Box::new(Spoiled(held, fault)),
            _ => held,
        })
    }

    fn hold_graph(&self, nodes: &Arc<Nodes>, links: &Arc<Links>) -> Result<Box<dyn HeldGraph>> {
        let Fault::Graph(fault) = self.1 else {
            return self.0.hold_graph(nodes, links);
        };
        let copy = Links::new(links.rows(), links.degree(), links.entries().to_vec())?;
        (0..links.rows() as u32).for_each(|row| copy.set(row, &Vec::from_iter(links.of(row))));
        let held = self.0.hold_graph(nodes, &Arc::new(copy))?;
        Ok(Box::new(Spoiled(held, fault)))
    }

    fn attend(&self, attention: &Attention<'_>) -> Result<Partial> {
        let mut changed = *attention;
        if let Fault::Attention(fault) = self.1 {
            fault(&mut changed);
        }
        self.0.attend(&changed)
    }
}

impl Codes for Spoiled<dyn Codes, CodesFault> {
    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn scan(&self, queries: Rows<'_>, k: usize, allowed: &Bitmap) -> Result<Vec<Shortlist>> {
        let mut lists = self.0.scan(queries, k, allowed)?;
        lists.iter_mut().for_each(|list| self.1(list, k));
        Ok(lists)
    }
}

impl HeldLists for Spoiled<dyn HeldLists, ListsFault> {
    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn scan(
        &self,
        queries: &[ListQuery<'_>],
        depth: usize,
        allowed: Option<&Bitmap>,
    ) -> Answers<Found> {
        self.1(&*self.0, queries, depth, allowed)
    }
}

impl HeldGraph for Spoiled<dyn HeldGraph, GraphFault> {
    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn relink(&mut self, _: &Links, _: &[u32]) -> Result<()> {
        Ok(())
    }

    fn links(&self) -> Result<Arc<Links>> {
        self.0.links()
    }

    fn walk(&self, walkers: &[Walker<'_>], walk: Walk<'_>) -> Answers<Reached> {
        self.1(&*self.0, walkers, walk)
    }
}
