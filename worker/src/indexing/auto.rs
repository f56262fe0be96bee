//! What `Auto` does with a collection that has outgrown exact search: when it holds a trial, and how
//! long a verdict stands. All of it is pure.

use std::ops::ControlFlow::{self, Break, Continue};

use sheaf_balance::live::by_utilization;
use sheaf_core::{
    Codes, IndexKind, Indexing, Result, Rewiring, VectorSpec, Wiring, limits::MAX_IVF_DIMENSIONS,
    memory::DeviceKind,
};
use sheaf_proto::v1::{StockItem, Timings, Trial};

use super::{
    costs::{self, Scale},
    decide::{Change, Survey},
};
use crate::catalog::{Stamp, Terms, Verdict};

/// A trial is held again when there are this many times its points.
const GROWTH: u64 = 4;
/// Codes that are larger than lists are taken if every worker has room for so many times their rows,
const ROOM_TO_TAKE: u64 = 4;
/// and kept while it has room for so many. Writes go on while the lists that follow are trained.
const ROOM_TO_KEEP: u64 = 2;

/// A trial that is due.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hearing {
    /// The least busy of the holders that are like the one with the most rows.
    pub worker: String,
    /// Flat codes, which are the yardstick whether they fit or not, then lists, then any graphs.
    codes: Vec<Codes>,
    flat_fits: bool,
    scale: Scale,
    terms: Terms,
}

/// Why a collection has its `codes` under `Auto`.
pub(super) fn reason(verdict: Option<&Verdict>, spec: VectorSpec, codes: Codes) -> &str {
    match verdict {
        Some(verdict) => &verdict.reason,
        None if codes != Codes::Flat => "these codes are from before any trial",
        None if spec.dimensions > MAX_IVF_DIMENSIONS => "too many dimensions for an index",
        None => "too few rows for an index to pay",
    }
}

impl Survey {
    /// The codes to have, given those that the rules `want`, or what must be done to know them.
    pub(super) fn judge(&self, want: Codes) -> ControlFlow<Change, Codes> {
        if want == Codes::Flat {
            // One for exact search is kept, or rows that hover would bring trial after trial.
            return match &self.verdict {
                Some(verdict) if verdict.kind != IndexKind::Flat => Break(Change::Rule(None)),
                _ => Continue(want),
            };
        }
        let graphs = Codes::Hnsw(self.indexing.graphs());
        let standing = self.verdict.as_ref().filter(|it| self.stands(it));
        match standing.map(|verdict| verdict.kind) {
            Some(IndexKind::Flat) if self.fits(Codes::Flat) => return Continue(Codes::Flat),
            Some(IndexKind::Hnsw) if self.fits(graphs) => return Continue(graphs),
            Some(IndexKind::Ivf) => return Continue(want),
            _ => {}
        }
        let has_room = |codes| self.has_room(codes, ROOM_TO_TAKE);
        let has_choice = has_room(Codes::Flat)
            || has_room(graphs)
            || (self.in_use() == graphs && self.fits(graphs));
        if has_choice && let Some(hearing) = self.hearing(want, graphs) {
            return Break(Change::Try(hearing));
        }
        let forced = Verdict {
            kind: IndexKind::Ivf,
            reason: "flat codes and graphs would leave too little memory to grow into".into(),
            terms: None,
        };
        match self.verdict.as_ref().is_some_and(|it| it.terms.is_none()) {
            true => Continue(want),
            false => Break(Change::Rule(Some(forced))),
        }
    }

    /// Whether `verdict` is that of a trial which need not be held again.
    fn stands(&self, verdict: &Verdict) -> bool {
        let now = self.terms();
        verdict.terms.is_some_and(|then| {
            (then.indexing, then.on_gpu) == (now.indexing, now.on_gpu)
                && now.rows < GROWTH * then.rows
        })
    }

    fn terms(&self) -> Terms {
        let Wiring { m, ef_construction } = self.indexing.graphs();
        Terms {
            // Spelling out a default is no edit.
            indexing: Indexing {
                wiring: Rewiring {
                    m: Some(m),
                    ef_construction: Some(ef_construction),
                },
                ..self.indexing
            },
            rows: self.rows(),
            on_gpu: self.shares().any(|share| share.device == DeviceKind::Gpu),
        }
    }

    fn fits(&self, codes: Codes) -> bool {
        match codes == self.in_use() {
            true => self.has_room(codes, ROOM_TO_KEEP),
            false => self.has_room(codes, ROOM_TO_TAKE),
        }
    }

    fn has_room(&self, codes: Codes, times: u64) -> bool {
        let row_bytes = codes.row_bytes(self.spec.dimensions);
        // A GPU's graph is built in RAM, which no pod has asked for. It is kept while one part fits.
        let can_build = |it: &StockItem| {
            let bytes = times * it.part_rows * row_bytes / ROOM_TO_KEEP;
            codes.wiring().is_none() || it.build_bytes.is_none_or(|free| bytes <= free)
        };
        (self.shares()).all(|share| times * share.rows * row_bytes <= share.room_bytes)
            && self.holdings.iter().all(|it| can_build(&it.item))
    }

    fn hearing(&self, lists: Codes, graphs: Codes) -> Option<Hearing> {
        let largest = self.holdings.iter().max_by_key(|it| it.item.rows)?;
        let graphs = Some(graphs).filter(|&graphs| self.fits(graphs));
        let alike = (self.holdings.iter())
            .filter(|it| it.device == largest.device && 2 * it.item.rows >= largest.item.rows);
        let candidates = [largest].into_iter().chain(alike);
        let mut spare = by_utilization(candidates.map(|it| (&it.worker, it.utilization)));
        Some(Hearing {
            worker: spare.swap_remove(0).clone(),
            codes: [Codes::Flat, lists].into_iter().chain(graphs).collect(),
            flat_fits: self.fits(Codes::Flat),
            scale: Scale {
                rows: largest.item.rows,
                part_rows: largest.item.part_rows,
                device: largest.device,
            },
            terms: self.terms(),
        })
    }
}

impl Hearing {
    pub fn names(&self) -> Vec<String> {
        self.codes.iter().map(Codes::to_string).collect()
    }

    pub fn trial(&self, collection: Stamp) -> Trial {
        Trial {
            collection,
            codes: self.names(),
            recall: self.terms.indexing.target_recall,
        }
    }

    /// What follows from the outcome of the trial. Lists do from one that has failed.
    pub fn verdict(&self, timings: Result<Timings>) -> Verdict {
        let costs = timings.and_then(|it| costs::estimate(&self.codes, &it.samples, self.scale));
        let (codes, reason) = match costs {
            Ok(costs) => {
                let figures = Vec::from_iter(costs.iter().map(ToString::to_string)).join(", ");
                let (rows, recall) = (self.scale.rows, self.terms.indexing.target_recall);
                let chosen = costs::choose(&costs[usize::from(!self.flat_fits)..]);
                let caveat = match (
                    self.flat_fits,
                    self.codes.iter().any(|it| it.wiring().is_some()),
                ) {
                    (true, true) => "",
                    (false, _) => "; flat codes would leave too little memory",
                    (_, false) => "; graphs would leave too little memory",
                };
                let reason = format!(
                    "by a trial, one query of a worker's {rows} rows at recall {recall} takes about \
                     {figures}; a later kind must be {} times as fast{caveat}",
                    costs::MARGIN
                );
                (chosen, reason)
            }
            Err(error) => (self.codes[1], format!("the trial failed: {error}")),
        };
        Verdict {
            kind: match codes {
                Codes::Flat => IndexKind::Flat,
                Codes::Ivf(_) => IndexKind::Ivf,
                Codes::Hnsw(_) => IndexKind::Hnsw,
            },
            reason,
            terms: Some(self.terms),
        }
    }
}

#[cfg(test)]
mod tests {
    use sheaf_core::Error;
    use sheaf_proto::v1::Timing;

    use super::{
        super::decide::tests::{after, resize, settled},
        *,
    };

    const ROWS: u64 = 300_000;
    const ALL: &str = "try Flat IVF/PQ HNSW/m16/ef100";

    /// Flat codes under `Auto`, which have just become many.
    fn outgrown(survey: &mut Survey) {
        (survey.indexing, survey.model) = (Indexing::default(), None);
        resize(survey, ROWS);
    }

    /// The verdict of the trial that is due, if a query of all rows takes so many milliseconds.
    fn tried(survey: &Survey, millis: Result<&[f64]>) -> Verdict {
        let (Some(Change::Try(hearing)), None) = survey.decide() else {
            panic!("no trial is due");
        };
        hearing.verdict(millis.map(|millis| Timings {
            samples: vec![Timing {
                rows: ROWS,
                seconds: millis.iter().map(|it| it / 1e3).collect(),
            }],
        }))
    }

    fn with_graphs(survey: &mut Survey) {
        outgrown(survey);
        survey.verdict = Some(tried(survey, Ok(&[9.0, 0.5, 0.2])));
        survey.graphs = Some(Wiring::default());
    }

    fn set_room(survey: &mut Survey, bytes: u64) {
        survey.holdings[1].item.room_bytes = bytes;
    }

    #[test]
    fn the_verdict_of_a_trial_gives_the_codes() {
        assert_eq!(after(outgrown), ALL);
        for (millis, change) in [
            (Ok(&[9.0, 0.5, 0.2][..]), "graphs of m 16"),
            (Ok(&[9.0, 0.5, 0.4]), "PQ x 2188 OtherCodes"),
            (Ok(&[9.0, 8.0, 7.0]), "keep"),
            (Err(Error::internal("no")), "PQ x 2188 OtherCodes"),
        ] {
            let judged = |it: &mut Survey| {
                outgrown(it);
                it.verdict = Some(tried(it, millis.clone()));
            };
            assert_eq!(after(judged), change);
        }
    }

    #[test]
    fn a_verdict_gives_its_figures_and_says_what_was_left_out_or_failed() {
        let survey = &mut settled();
        outgrown(survey);
        assert_eq!(
            tried(survey, Ok(&[9.0, 0.5, 0.2])).reason,
            "by a trial, one query of a worker's 300000 rows at recall 0.95 takes about 9.0 ms with \
             Flat, 500 µs with IVF/PQ, 200 µs with HNSW/m16/ef100; a later kind must be 1.5 times as \
             fast"
        );
        let failed = tried(survey, Err(Error::internal("no disk")));
        assert_eq!(failed.reason, "the trial failed: no disk");

        survey.indexing.wiring.m = Some(64);
        set_room(survey, 400 << 20);
        let reason = tried(survey, Ok(&[9.0, 0.5])).reason;
        assert!(reason.ends_with("graphs would leave too little memory"));
    }

    #[test]
    fn a_verdict_stands_until_large_growth_an_edit_or_another_device() {
        let later = |change: &dyn Fn(&mut Survey)| {
            after(|it| {
                with_graphs(it);
                change(it);
            })
        };
        assert_eq!(later(&|it| resize(it, 4 * ROWS - 1)), "keep");
        assert_eq!(later(&|it| resize(it, ROWS / 2)), "keep");
        assert_eq!(later(&|it| it.indexing.wiring.m = Some(16)), "keep");
        assert_eq!(later(&|it| resize(it, 4 * ROWS)), ALL);
        assert_eq!(later(&|it| it.indexing.target_recall = 0.99), ALL);
        assert_eq!(later(&|it| it.holdings[0].device = DeviceKind::Gpu), ALL);
        assert_eq!(later(&|it| resize(it, ROWS / 4)), "rule None");
        let small = |it: &mut Survey| {
            resize(it, ROWS / 4);
            it.verdict = None;
        };
        assert_eq!(later(&small), "exact");
    }

    #[test]
    fn a_gpu_gets_no_graphs_that_its_workers_ram_could_not_build() {
        let part_bytes = ROWS * Wiring::default().row_bytes(128);
        let with_ram = |before: fn(&mut Survey), bytes| {
            after(|it| {
                before(it);
                it.holdings[1].item.build_bytes = Some(bytes);
            })
        };
        assert_eq!(with_ram(outgrown, 2 * part_bytes), ALL);
        assert_eq!(with_ram(outgrown, 2 * part_bytes - 1), "try Flat IVF/PQ");
        assert_eq!(with_ram(with_graphs, part_bytes), "keep");
        assert_eq!(with_ram(with_graphs, part_bytes - 1), "try Flat IVF/PQ");
    }

    #[test]
    fn memory_pressure_brings_lists_without_a_trial_until_it_has_well_passed() {
        let graph_bytes = ROWS * Wiring::default().row_bytes(128);
        let survey = &mut settled();
        with_graphs(survey);
        set_room(survey, 2 * graph_bytes);
        assert_eq!(survey.decide(), (None, None));

        set_room(survey, 2 * graph_bytes - 1);
        let (Some(Change::Rule(forced)), None) = survey.decide() else {
            panic!("it keeps its graphs");
        };
        survey.verdict = forced;
        assert!(matches!(survey.decide().0, Some(Change::Train(..))));

        survey.graphs = None;
        set_room(survey, 4 * graph_bytes - 1);
        assert!(matches!(survey.decide().0, Some(Change::Train(..))));
        set_room(survey, 4 * graph_bytes);
        assert!(matches!(survey.decide().0, Some(Change::Try(_))));
    }
}
