//! What a worker says of its collections' codes: to the primary, and to the operator.

use std::sync::Arc;

use sheaf_core::{Codes, IndexKind, Share, memory::DeviceKind};
use sheaf_index::{Collection, Stats};
use sheaf_proto::v1::{IndexReport, IndexState, Stock, StockItem};

use super::{auto, follow::Unread};
use crate::{
    Worker,
    catalog::Stamp,
    room::{charge, footprint},
    view::View,
};

/// How far a worker's rows of one collection have followed the log.
pub(super) struct Progress {
    /// The rows that have other codes than are prescribed.
    pub outdated_rows: usize,
    unread: Option<Unread>,
}

impl Worker {
    /// The budget less all that counts against it, which may be more; `None` while it is unknown.
    pub(super) fn spare_bytes(&self, view: &View) -> Option<i128> {
        let used = footprint(view).budgeted_bytes(self.hardware.device.kind());
        Some(i128::from(self.budget_bytes()?) - i128::from(used))
    }

    /// This worker's rows of `collection`, those that are arriving included, and the room for them.
    pub(super) fn share(&self, view: &View, collection: Stamp, spare_bytes: i128) -> Share {
        let (mut rows, mut room_bytes) = (0, spare_bytes);
        let bodies = [&view.bodies, &view.arriving].map(|bodies| bodies.get(&collection));
        for body in bodies.into_iter().flatten() {
            let stats = body.stats();
            rows += stats.live_rows as u64;
            room_bytes +=
                i128::from(charge(view.catalog.codes(collection), body, &stats).code_bytes);
        }
        Share {
            rows,
            dimensions: view.bodies[&collection].spec().dimensions,
            device: self.hardware.device.kind(),
            room_bytes: u64::try_from(room_bytes).unwrap_or(0),
        }
    }

    pub(super) fn progress_of(
        &self,
        view: &View,
        stamp: Stamp,
        body: &Collection,
        stats: &Stats,
    ) -> Progress {
        let loaded = self.loaded(view, stamp).map(|loaded| loaded.model);
        let is_following = match (body.model(), &loaded) {
            (Some(own), Some(Ok(model))) => Arc::ptr_eq(&own, model),
            (own, _) => own.is_none() && !view.catalog.models.contains_key(&stamp),
        };
        Progress {
            outdated_rows: match is_following && body.wiring() == view.catalog.wiring(stamp) {
                true => stats.outdated_rows,
                false => stats.live_rows,
            },
            unread: loaded.and_then(Result::err),
        }
    }

    pub(crate) fn stock(&self) -> Stock {
        let view = self.view();
        let spare_bytes = self.spare_bytes(&view);
        let on_gpu = self.hardware.device.kind() == DeviceKind::Gpu;
        let build_bytes = on_gpu.then(|| self.ram_room_bytes()).flatten();
        let items = view.bodies.iter().filter_map(|(&stamp, body)| {
            let (stats, codes) = (body.stats(), view.catalog.codes(stamp));
            let progress = self.progress_of(&view, stamp, body, &stats);
            Some(StockItem {
                collection: stamp,
                model: view.catalog.model_number(stamp),
                rows: stats.live_rows as u64,
                part_rows: body.part_rows(stats.live_rows) as u64,
                code_bytes: charge(codes, body, &stats).code_bytes,
                room_bytes: self.share(&view, stamp, spare_bytes?).room_bytes,
                is_outdated: progress.outdated_rows > 0,
                is_lost: progress.unread.is_some_and(|unread| unread.is_lost),
                drift: body.drift(),
                build_bytes,
                is_deferring: self.is_deferring(stamp),
            })
        });
        Stock {
            on_gpu,
            shards: view.held.len() as u32,
            collections: items.collect(),
            utilization: Some(self.utilization()),
            fold_failures: self.metrics.fold_failures.get(),
        }
    }

    pub(crate) fn index_reports(&self, view: &View) -> Vec<IndexReport> {
        let reports = view.catalog.published().filter_map(|(name, listed)| {
            let (stamp, body) = (listed.stamp, view.bodies.get(&listed.stamp)?);
            let (stats, model) = (body.stats(), view.catalog.models.get(&stamp));
            let progress = self.progress_of(view, stamp, body, &stats);
            let pending = self.models.pending.lock().get(&stamp).cloned();
            let pending = pending.unwrap_or_default();
            let fault =
                (pending.fault.or(pending.obstacle)).or(progress.unread.map(|unread| unread.error));
            let codes = view.catalog.codes(stamp);
            let state = match codes {
                _ if fault.is_some() => IndexState::Blocked,
                _ if pending.is_training => IndexState::Training,
                _ if progress.outdated_rows > 0 => IndexState::Building,
                Codes::Flat => IndexState::Exact,
                Codes::Ivf(_) | Codes::Hnsw(_) => IndexState::Listed,
            };
            let reason = match view.catalog.indexing().kind {
                IndexKind::Auto => {
                    auto::reason(view.catalog.verdicts.get(&stamp), listed.spec, codes)
                }
                _ => "",
            };
            Some(IndexReport {
                collection: name.clone(),
                state: state.into(),
                quantization: model.map_or_else(String::new, |it| it.quantization.to_string()),
                lists: model.map_or(0, |it| it.stored.lists),
                rows: stats.live_rows as u64,
                listed_rows: stats.listed_rows as u64,
                outdated_rows: progress.outdated_rows as u64,
                measured_recall: (self.measured_recall(view, stamp))
                    .filter(|_| stats.listed_rows + stats.graph_rows > 0),
                message: fault.map(|fault| fault.message).unwrap_or_default(),
                wiring: codes.wiring().map(Into::into),
                graph_rows: stats.graph_rows as u64,
                reason: reason.into(),
            })
        });
        reports.collect()
    }
}
