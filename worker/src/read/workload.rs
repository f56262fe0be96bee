//! The sizes and times of the last batches, for `sheaf simulate` to replay. No vector, filter or name.

use std::{collections::VecDeque, fmt::Write, time::Duration};

use parking_lot::Mutex;

const MAX_BATCHES: usize = 65_536;
const HEADER: &str = "arrival_seconds,queries,k,scan_microseconds,latency_microseconds\n";

#[derive(Default)]
pub(crate) struct Workload(Mutex<VecDeque<Record>>);

#[derive(Clone, Copy)]
struct Record {
    arrival_micros: u64,
    queries: u32,
    k: u32,
    scan_micros: u32,
    latency_micros: u32,
}

impl Workload {
    /// `scan` is the time of the batch's slowest worker.
    pub fn record(
        &self,
        at: Duration,
        queries: usize,
        k: usize,
        scan: Duration,
        latency: Duration,
    ) {
        let micros = |time: Duration| time.as_micros().clamp(1, u32::MAX.into()) as u32;
        let mut records = self.0.lock();
        if records.len() == MAX_BATCHES {
            records.pop_front();
        }
        records.push_back(Record {
            arrival_micros: at.as_micros() as u64,
            queries: queries as u32,
            k: k as u32,
            scan_micros: micros(scan),
            latency_micros: micros(latency),
        });
    }

    /// In the order of arrival, and with times that count from the first.
    pub fn csv(&self) -> String {
        let mut records = Vec::from(self.0.lock().clone());
        records.sort_by_key(|it| it.arrival_micros);
        let mut text = HEADER.to_owned();
        for it in &records {
            let seconds = (it.arrival_micros - records[0].arrival_micros) as f64 / 1e6;
            let (queries, k, scan, latency) = (it.queries, it.k, it.scan_micros, it.latency_micros);
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{seconds:.6},{queries},{k},{scan},{latency}");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_batches_are_kept_and_told_in_the_order_of_their_arrival() {
        let (workload, ms) = (Workload::default(), Duration::from_millis);
        assert_eq!(workload.csv(), HEADER);
        workload.record(ms(5_250), 3, 10, ms(1), ms(2));
        workload.record(ms(5_000), 1, 99, Duration::ZERO, ms(400));
        let rows = "0.000000,1,99,1,400000\n0.250000,3,10,1000,2000\n";
        assert_eq!(workload.csv(), [HEADER, rows].concat());
        (0..MAX_BATCHES).for_each(|_| workload.record(ms(6_000), 7, 1, ms(1), ms(1)));
        let csv = workload.csv();
        assert_eq!(csv.lines().count(), 1 + MAX_BATCHES);
        assert!(csv.lines().skip(1).all(|it| it == "0.000000,7,1,1000,1000"));
    }
}
