//! Whether a collection needs other codes: a pure function of what its holders have said.

use std::{fmt, ops::ControlFlow};

use sheaf_core::{
    Codes, Error, ErrorKind, IndexKind, Indexing, Quantization, Result, Share, VectorSpec, Wiring,
    memory::{ByteSize, DeviceKind},
};
use sheaf_index::{
    hnsw,
    ivf::{self, Recipe},
};
use sheaf_proto::v1::{ModelRef, StockItem};

use super::auto::Hearing;
use crate::catalog::{Adopted, Verdict};

/// A model is replaced when there are this many times its points,
const GROWTH: u64 = 4;
/// or when it has this many times the lists that the parts now call for,
const SURPLUS_LISTS: usize = 4;
/// or when rows lie this many times as far from their centroids as its sample did.
const DRIFT: f32 = 1.25;
/// Drift counts once one in so many of its points could have been rewritten. Data that no model
/// fits well is therefore not trained on for ever.
const REWRITTEN: u64 = 10;
/// Graphs are given up once they pass their room by one part in so many: half of what a worker keeps
/// free for rewrites. A worker that writes have just filled keeps its graphs.
const OVERFLOW: u64 = 16;

/// One worker's word on the collection.
pub(super) struct Holding {
    pub worker: String,
    pub device: DeviceKind,
    /// At least 1.
    pub shards: u32,
    pub utilization: f32,
    pub item: StockItem,
}

/// All that is known of one collection.
pub(super) struct Survey {
    /// With the collection's own wiring.
    pub indexing: Indexing,
    pub spec: VectorSpec,
    pub model: Option<Adopted>,
    pub graphs: Option<Wiring>,
    pub verdict: Option<Verdict>,
    /// See [`crate::Settings::max_exact_rows`].
    pub max_exact_rows: Option<u64>,
    pub shards: u32,
    pub logged_bytes: u64,
    /// Whether rows are on their way to workers that do not count them yet.
    pub is_loading: bool,
    pub holdings: Vec<Holding>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    ToExact,
    ToGraphs(Wiring),
    Train(Recipe, Reason),
    /// Hold a trial, and commit its verdict.
    Try(Hearing),
    /// Commit a verdict that takes no trial, or that there is none.
    Rule(Option<Verdict>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    OtherCodes,
    Lost,
    Resized,
    Drifted,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OtherCodes => "other codes are due",
            Self::Lost => "the model is missing or damaged",
            Self::Resized => "the number of rows has changed",
            Self::Drifted => "the data has drifted",
        })
    }
}

/// Whether `codes` are graphs that are too large for `share`, where flat codes would be smaller.
///
/// Writes are charged for graphs only once the log has them, so those just before may bring this about.
pub(super) fn is_overflowing(codes: Codes, share: Share) -> bool {
    let bytes = |codes: Codes| share.rows * codes.row_bytes(share.dimensions);
    let most_bytes = share.room_bytes + share.room_bytes / OVERFLOW;
    codes.wiring().is_some() && bytes(codes) > most_bytes.max(bytes(Codes::Flat))
}

impl Survey {
    /// What to do now, and what keeps the collection from the codes that it should have.
    pub fn decide(&self) -> (Option<Change>, Option<Error>) {
        let wanted = match self.indexing.kind {
            IndexKind::Auto => match self.judge(self.wanted()) {
                ControlFlow::Continue(codes) => codes,
                ControlFlow::Break(change) => return (Some(change), None),
            },
            _ => self.wanted(),
        };
        let obstacle = self.check_room(wanted).err();
        let codes = match obstacle {
            None => wanted,
            Some(_) => self.tenable(),
        };
        let is_new = codes != self.in_use();
        let change = match codes {
            Codes::Flat => is_new.then_some(Change::ToExact),
            Codes::Hnsw(wiring) => is_new.then_some(Change::ToGraphs(wiring)),
            Codes::Ivf(quantization) => {
                let recipe = self.recipe(quantization);
                let reason = match self.model.as_ref().filter(|_| !is_new) {
                    Some(model) => self.wear(&model.stored, recipe),
                    None => Some(Reason::OtherCodes),
                };
                reason.map(|reason| Change::Train(recipe, reason))
            }
        };
        (change, obstacle)
    }

    /// The collection's points.
    pub fn rows(&self) -> u64 {
        let shards = self.holdings.iter().map(|it| u64::from(it.shards));
        let rows = self.items().map(|item| item.rows).sum::<u64>();
        rows * u64::from(self.shards) / shards.sum::<u64>().max(1)
    }

    /// Refuses a change to `codes` that some worker has no room for.
    pub fn check_room(&self, codes: Codes) -> Result<()> {
        let row_bytes = codes.row_bytes(self.spec.dimensions);
        if row_bytes <= self.tenable().row_bytes(self.spec.dimensions) {
            return Ok(());
        }
        if self.is_loading {
            let message = format!("{codes} codes wait until all shards have been loaded");
            return Err(Error::unavailable(message));
        }
        for Holding { worker, item, .. } in &self.holdings {
            // Graphs that have just been given up for their size are still held.
            let held_bytes = codes.wiring().map_or(item.code_bytes, |_| 0);
            if item.rows * row_bytes > item.room_bytes.max(held_bytes) {
                let (needed, room) = (ByteSize(item.rows * row_bytes), ByteSize(item.room_bytes));
                let message = format!(
                    "{codes} codes need {needed} on worker {worker}, which has room for {room}"
                );
                return Err(Error::new(ErrorKind::Full, message));
            }
        }
        Ok(())
    }

    fn items(&self) -> impl Iterator<Item = &StockItem> {
        self.holdings.iter().map(|holding| &holding.item)
    }

    pub(super) fn shares(&self) -> impl Iterator<Item = Share> {
        self.holdings.iter().map(|holding| Share {
            rows: holding.item.rows,
            dimensions: self.spec.dimensions,
            device: holding.device,
            room_bytes: holding.item.room_bytes,
        })
    }

    pub(super) fn in_use(&self) -> Codes {
        let others = self.model.as_ref().map(|model| model.quantization).into();
        self.graphs.map_or(others, Codes::Hnsw)
    }

    /// The codes in use, or flat ones in place of graphs that overflow.
    fn tenable(&self) -> Codes {
        let in_use = self.in_use();
        match self.shares().any(|share| is_overflowing(in_use, share)) {
            true => Codes::Flat,
            false => in_use,
        }
    }

    fn is_lost(&self) -> bool {
        self.items().any(|item| item.is_lost)
    }

    /// Whether any part could have lists or a graph.
    fn has_enough_rows(&self) -> bool {
        let least = match self.indexing.kind {
            IndexKind::Hnsw => hnsw::MIN_ROWS,
            _ => ivf::MIN_ROWS,
        };
        self.items().any(|item| item.part_rows >= least as u64)
    }

    /// An index if any holder wants one, and the smallest that any wants. No trial has a say here.
    fn wanted(&self) -> Codes {
        let (dimensions, in_use) = (self.spec.dimensions, self.in_use());
        let wishes = self.shares().map(|share| {
            let rows = share.rows * (1 + u64::from(in_use != Codes::Flat));
            let is_large = self.max_exact_rows.is_some_and(|most| rows > most);
            let kind = match self.indexing.kind {
                IndexKind::Auto if is_large => IndexKind::Ivf,
                kind => kind,
            };
            Indexing {
                kind,
                ..self.indexing
            }
            .codes_for(share, in_use)
        });
        let wishes = wishes.filter(|&codes| codes != Codes::Flat);
        let wanted = (wishes.min_by_key(|codes| codes.row_bytes(dimensions))).unwrap_or_default();
        let needs_no_training = wanted == in_use && !self.is_lost();
        match needs_no_training || self.has_enough_rows() {
            true => wanted,
            false => Codes::Flat,
        }
    }

    fn recipe(&self, quantization: Quantization) -> Recipe {
        let rows = self.items().map(|item| item.part_rows).sum::<u64>() as usize;
        Recipe::new(self.spec, quantization, rows / self.holdings.len().max(1))
    }

    /// Why `model` should give way to one of the same codes, made by `recipe`.
    fn wear(&self, model: &ModelRef, recipe: Recipe) -> Option<Reason> {
        if self.is_lost() {
            return Some(Reason::Lost);
        }
        // One rebuild at a time, or under steady writes none might end.
        if !self.has_enough_rows() || self.items().any(|item| item.is_outdated) {
            return None;
        }
        if self.rows() >= GROWTH * model.rows
            || recipe.lists * SURPLUS_LISTS <= model.lists as usize
        {
            return Some(Reason::Resized);
        }
        let raw_bytes = self.rows() * (self.spec.dimensions * size_of::<f32>()) as u64;
        let written_bytes = self.logged_bytes.saturating_sub(model.logged_bytes);
        let (mut rows, mut sum) = (0.0, 0.0);
        for (weight, drift) in self
            .items()
            .filter_map(|it| Some((it.rows as f32, it.drift?)))
        {
            (rows, sum) = (rows + weight, sum + weight * drift);
        }
        (sum > DRIFT * rows && written_bytes >= raw_bytes / REWRITTEN).then_some(Reason::Drifted)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use sheaf_core::Metric;

    use super::*;

    /// Two workers with 10,000 rows each, which follow a PQ model that was trained on those.
    pub fn settled() -> Survey {
        let holding = |worker: &str| Holding {
            worker: worker.into(),
            device: DeviceKind::Cpu,
            shards: 2,
            utilization: 0.0,
            item: StockItem {
                rows: 10_000,
                part_rows: 10_000,
                room_bytes: 4 << 20,
                drift: Some(1.05),
                ..StockItem::default()
            },
        };
        let stored = ModelRef {
            quantization: "PQ".into(),
            rows: 20_000,
            lists: 90,
            ..ModelRef::default()
        };
        Survey {
            indexing: Indexing {
                kind: IndexKind::Ivf,
                ..Indexing::default()
            },
            spec: VectorSpec::new(128, Metric::Dot).unwrap(),
            model: Some(stored.try_into().unwrap()),
            graphs: None,
            verdict: None,
            max_exact_rows: None,
            shards: 4,
            logged_bytes: 0,
            is_loading: false,
            holdings: vec![holding("a"), holding("b")],
        }
    }

    /// The decision after `change`, in words.
    pub fn after(change: impl Fn(&mut Survey)) -> String {
        let mut survey = settled();
        change(&mut survey);
        let (change, obstacle) = survey.decide();
        let change = match change {
            None => "keep".into(),
            Some(Change::ToExact) => "exact".into(),
            Some(Change::ToGraphs(wiring)) => format!("graphs of m {}", wiring.m),
            Some(Change::Try(it)) => format!("try {}", it.names().join(" ")),
            Some(Change::Rule(it)) => format!("rule {:?}", it.map(|it| it.kind)),
            Some(Change::Train(it, why)) => format!("{} x {} {why:?}", it.quantization, it.lists),
        };
        obstacle.map_or(change.clone(), |why| format!("{change}; {why}"))
    }

    pub fn resize(survey: &mut Survey, rows: u64) {
        for holding in &mut survey.holdings {
            (holding.item.rows, holding.item.part_rows) = (rows, rows);
            holding.item.room_bytes = 1 << 30;
        }
    }

    #[test]
    fn a_model_stands_until_the_rows_have_grown_shrunk_or_drifted() {
        assert_eq!(after(|it| resize(it, 39_999)), "keep");
        assert_eq!(after(|it| resize(it, 40_000)), "PQ x 363 Resized");
        assert_eq!(after(|it| resize(it, 2_400)), "PQ x 21 Resized");
        assert_eq!(after(|it| resize(it, 100)), "keep");
        let drifted = |it: &mut Survey, logged_bytes, is_outdated| {
            (it.logged_bytes, it.holdings[0].item.drift) = (logged_bytes, Some(1.5));
            it.holdings[1].item.is_outdated = is_outdated;
        };
        assert_eq!(after(|it| it.logged_bytes = 1 << 30), "keep");
        assert_eq!(after(|it| drifted(it, 1 << 20, false)), "PQ x 90 Drifted");
        assert_eq!(after(|it| drifted(it, 1 << 19, false)), "keep");
        assert_eq!(after(|it| drifted(it, 1 << 20, true)), "keep");
    }

    #[test]
    fn replicas_are_not_taken_for_growth() {
        let replicas =
            |it: &mut Survey| (0..3).for_each(|_| it.holdings.extend(settled().holdings));
        assert_eq!(after(replicas), "keep");
    }

    #[test]
    fn too_few_rows_are_not_trained_on() {
        let first = |rows| {
            after(|it| {
                it.model = None;
                resize(it, rows);
            })
        };
        assert_eq!([first(2_047), first(2_048)], ["keep", "PQ x 18 OtherCodes"]);
        let lost = |it: &mut Survey| {
            resize(it, 100);
            it.holdings[1].item.is_lost = true;
        };
        assert_eq!(after(lost), "exact");
    }

    #[test]
    fn the_tightest_worker_decides_and_larger_codes_wait_for_room() {
        let tight = |it: &mut Survey| it.holdings[1].item.room_bytes = 1_100_000;
        assert_eq!(after(tight), "Binary x 90 OtherCodes");
        assert_eq!(after(|it| it.indexing.kind = IndexKind::Auto), "exact");
        let floats = |it: &mut Survey| it.indexing.quantization = Some(Quantization::None);
        let refusal = "IVF/None codes need 6.3 MiB on worker a, which has room for 4.0 MiB";
        assert_eq!(after(floats), format!("keep; {refusal}"));
        let lost_meanwhile = |it: &mut Survey| {
            floats(it);
            it.holdings[0].item.is_lost = true;
        };
        assert_eq!(after(lost_meanwhile), format!("PQ x 90 Lost; {refusal}"));
        let moving = |it: &mut Survey| (it.indexing, it.is_loading) = (Indexing::FLAT, true);
        let wait = "keep; Flat codes wait until all shards have been loaded";
        assert_eq!(after(moving), wait);
    }

    #[test]
    fn graphs_wait_for_rows_and_room_and_give_way_if_they_overflow() {
        let wish = |m, m_in_use: Option<u32>, change: &dyn Fn(&mut Survey)| {
            after(|it| {
                (it.indexing.kind, it.indexing.wiring.m) = (IndexKind::Hnsw, Some(m));
                it.graphs = m_in_use.map(|m| Wiring {
                    m,
                    ..Wiring::default()
                });
                it.model.take_if(|_| m_in_use.is_some());
                change(it);
            })
        };
        assert_eq!(wish(16, None, &|_| {}), "graphs of m 16");
        assert_eq!(wish(16, None, &|it| resize(it, 2_047)), "exact");
        assert_eq!(wish(16, Some(16), &|it| resize(it, 100)), "keep");
        assert_eq!(wish(32, Some(16), &|_| {}), "graphs of m 32");

        let refusal = "HNSW/m64/ef100 codes need 6.2 MiB on worker a, which has room for 4.0 MiB";
        assert_eq!(wish(64, Some(16), &|_| {}), format!("keep; {refusal}"));
        assert_eq!(wish(64, Some(64), &|_| {}), format!("exact; {refusal}"));
        let holdings = |it: &mut Survey, change: fn(&mut StockItem)| {
            it.holdings.iter_mut().for_each(|it| change(&mut it.item));
        };
        let just_full = |it: &mut Survey| holdings(it, |it| it.room_bytes = 6_400_000);
        assert_eq!(wish(64, Some(64), &just_full), "keep");
        let given_up = |it: &mut Survey| {
            it.graphs = None;
            holdings(it, |it| it.code_bytes = 6_500_000);
        };
        assert_eq!(wish(64, Some(64), &given_up), format!("keep; {refusal}"));
    }
}
