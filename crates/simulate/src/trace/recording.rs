//! The batches that a worker recorded, as its `GET /workload` gives them.

use anyhow::{Result, ensure};
use sheaf_balance::Request;

use super::{Field, Trace, delimited::Sheet};

/// The two that a replay cannot do without.
pub(super) const FIELDS: [&Field; 2] =
    [&Field(&["arrival_seconds"]), &Field(&["scan_microseconds"])];
const LATENCY: Field = Field(&["latency_microseconds"]);
/// A replay has no use for these, but a row in which they are no counts is damaged.
const OTHERS: [Field; 2] = [Field(&["queries"]), Field(&["k"])];

/// Unix times fit, and a float still tells their microseconds apart.
const MAX_ARRIVAL_SECONDS: f64 = 4e9;
/// So that a worker's load is exact as a float, whatever its slots.
const MAX_SCAN_MICROSECONDS: u64 = 1_000_000_000_000;

/// The times of a trace's requests, in their order.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Recording {
    /// When each arrived. These never decrease.
    pub arrival_seconds: Vec<f64>,
    /// How long the live system took to answer each. Empty if the file does not say.
    pub latency_seconds: Vec<f64>,
}

impl Recording {
    /// Gives up the times from request `at` on.
    pub(crate) fn split_off(&mut self, at: usize) -> Self {
        Self {
            arrival_seconds: self.arrival_seconds.split_off(at),
            latency_seconds: (self.latency_seconds).split_off(at.min(self.latency_seconds.len())),
        }
    }
}

/// Each batch is a request of one step, whose size is its scan time in microseconds.
pub(super) fn read(sheet: Sheet, [arrival, scan]: [usize; 2], trace: &mut Trace) -> Result<()> {
    let latency = sheet.column(&LATENCY)?;
    let others = [sheet.column(&OTHERS[0])?, sheet.column(&OTHERS[1])?];
    let mut recording = Recording::default();
    sheet.read(trace, |row, trace| {
        let seconds = row.seconds(arrival)?;
        ensure!(
            seconds <= MAX_ARRIVAL_SECONDS,
            "it arrives at {seconds:e} s, and the latest is {MAX_ARRIVAL_SECONDS:e} s"
        );
        let before = recording.arrival_seconds.last().copied().unwrap_or(0.0);
        ensure!(
            before <= seconds,
            "it arrives at {seconds} s, before the row above at {before} s: \
             give one recording, oldest first"
        );
        for column in others.into_iter().flatten() {
            row.count(column)?;
        }
        let microseconds = row.count(scan)?;
        ensure!(
            microseconds <= MAX_SCAN_MICROSECONDS,
            "the scan takes {microseconds} microseconds, and the most is {MAX_SCAN_MICROSECONDS}"
        );
        if let Some(column) = latency {
            (recording.latency_seconds).push(row.count(column)? as f64 / 1e6);
        }
        recording.arrival_seconds.push(seconds);
        // A scan too short for the worker's clock still took some time.
        let size = microseconds.max(1);
        trace.keep(Request { size, steps: 1 })
    })?;
    ensure!(
        !trace.requests.is_empty(),
        "it has no batches: the worker that recorded it had gathered no queries"
    );
    trace.recording = Some(recording);
    Ok(())
}
