//! What workers show of themselves, in their metrics and their reports.

use super::{
    demand,
    errors::{self, Excuses},
};
use crate::{model::Model, world::Process};

/// A worker's position never goes back, and never passes the end of the log.
pub fn position(process: &Process, model: &Model) -> Result<(), String> {
    let Some(position) = process.metric("sheaf_worker_log_position") else {
        return Ok(());
    };
    let before = std::mem::replace(&mut process.seen.lock().position, position);
    let (pid, last) = (process.pid, model.last_slot);
    demand!(
        position >= before,
        "{pid} went from slot {before} back to {position}"
    );
    demand!(position <= last, "{pid} is at slot {position} of {last}");
    Ok(())
}

/// Faults that pass must not be reported as lasting ones.
pub fn report(process: &Process, excuses: Excuses) -> Result<(), String> {
    let Some(report) = process.worker().map(|worker| worker.report()) else {
        return Ok(());
    };
    let (pid, why) = (process.pid, &report.not_ready);
    demand!(
        !report.faulty || excuses.damage || excuses.full,
        "{pid} is faulty: {why}"
    );
    errors::complaint(why, excuses)?;
    errors::complaint(&report.upkeep_fault, excuses)
}

/// At rest, each replica of a shard has all its points and no others.
pub fn rows(process: &Process, model: &Model) -> Result<(), String> {
    let layout = model.layout.as_ref().ok_or("there is no layout")?;
    let holder = layout.holder(&process.name);
    let ids = model
        .now()
        .collections
        .values()
        .flat_map(|it| it.points.keys());
    let own =
        ids.filter(|id| holder.is_some_and(|it| it.shards.contains(&id.shard(layout.shards))));
    let (own, held) = (own.count() as u64, process.metric("sheaf_worker_rows"));
    demand!(
        held == Some(own),
        "{} holds {held:?} rows, not {own}",
        process.pid
    );
    Ok(())
}
