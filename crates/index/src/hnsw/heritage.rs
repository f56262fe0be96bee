//! What a new graph takes over from an old one that had many of its rows.

use std::sync::Arc;

use rayon::prelude::*;
use sheaf_core::{Bitmap, Result, Wiring};
use sheaf_kernels::{
    background::give_way,
    graph::{Links, NO_ROW, Nodes},
};

use super::wire::SLACK;
use crate::{curve::Curve, part::Part, table::Table};

/// Of a graph that keeps under one row in so many, too few links are left to be worth mending.
const MIN_KEPT_SHARE: usize = 4;

/// An old graph, and where its rows have gone.
pub struct Heritage {
    pub(super) wiring: Wiring,
    pub(super) links: Arc<Links>,
    /// For each old row the new one, or [`NO_ROW`].
    pub(super) heirs: Vec<u32>,
    pub(super) curve: Curve,
    /// Rows that have come or gone since that was measured.
    pub(super) unmeasured_rows: usize,
}

impl Heritage {
    /// Whether a graph of so many `rows` is worth taking over for the `kept` ones.
    pub(super) fn is_worth(kept: usize, rows: usize) -> bool {
        kept * MIN_KEPT_SHARE >= rows
    }

    /// That of the largest graph of `sources`, whose live rows are all in `table`.
    pub fn of_parts(sources: &[Part], wiring: Wiring, table: &Table) -> Result<Option<Self>> {
        let graphs = sources.iter().filter_map(|part| {
            let graph = part.graph().filter(|graph| graph.wiring == wiring)?;
            Self::is_worth(part.live.count(), part.live.rows()).then_some((part, graph))
        });
        let Some((part, graph)) = graphs.max_by_key(|(part, _)| part.live.count()) else {
            return Ok(None);
        };
        let (mut heirs, ids) = (
            vec![NO_ROW; part.live.rows()],
            Vec::from_iter(part.live_ids()),
        );
        for (old, new) in part.live.iter().zip(table.rows_of(&ids)) {
            heirs[old] = new as u32;
        }
        Ok(Some(Self {
            wiring,
            links: graph.held.links()?,
            curve: graph.curves.by_rows.clone(),
            unmeasured_rows: graph.unmeasured_rows + heirs.len() - ids.len(),
            heirs,
        }))
    }

    /// Gives the `members` of a new graph their old links. In place of links to rows that have gone,
    /// a row picks among those that these linked to.
    pub(super) fn pass_on(&self, nodes: &Nodes, members: &Bitmap, links: &Links) {
        let heir = |old: u32| {
            let new = self.heirs[old as usize];
            (new != NO_ROW && members.contains(new as usize)).then_some(new)
        };
        let scratch = || (Vec::new(), Vec::new());
        let rows = (0..self.heirs.len() as u32).into_par_iter();
        rows.for_each_init(scratch, |(kept, beyond), old| {
            give_way();
            let Some(new) = heir(old) else {
                return;
            };
            kept.clear();
            beyond.clear();
            for link in self.links.of(old) {
                match heir(link) {
                    Some(link) => kept.push(link),
                    None => beyond.extend(self.links.of(link).filter_map(heir)),
                }
            }
            if !beyond.is_empty() {
                // As many as it lost would be the nearest, and links between clusters would die out.
                let most = links.degree();
                nodes.choose(new, &nodes.by_key(new, beyond), (most, SLACK), kept);
            }
            links.set(new, kept);
        });
    }
}
