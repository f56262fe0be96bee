//! The energy that the card has drawn, from samples of its power.

use std::{collections::VecDeque, time::Duration};

/// Joules a query are taken over so many samples.
const WINDOW: usize = 60;

#[derive(Default)]
pub(crate) struct Energy {
    /// `None` until the power has been read.
    joules: Option<f64>,
    /// `joules`, and the queries that had been scanned, at each sample since a reading last failed.
    recent: VecDeque<(f64, u64)>,
}

impl Energy {
    /// Counts `watts` for the `span` that has just ended.
    pub fn record(&mut self, span: Duration, watts: Option<f64>, queries: u64) {
        let Some(watts) = watts else {
            return self.recent.clear();
        };
        let joules = self.joules.unwrap_or(0.0) + watts * span.as_secs_f64();
        self.joules = Some(joules);
        self.recent.push_back((joules, queries));
        if self.recent.len() > WINDOW + 1 {
            self.recent.pop_front();
        }
    }

    pub fn joules(&self) -> Option<f64> {
        self.joules
    }

    /// Of late; `None` without a query or a reading.
    pub fn joules_per_query(&self) -> Option<f64> {
        let (first, last) = (self.recent.front()?, self.recent.back()?);
        (last.1 > first.1).then(|| (last.0 - first.0) / (last.1 - first.1) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joules_a_query_follow_the_last_minute_and_are_unknown_without_readings_or_queries() {
        let (mut energy, mut queries) = (Energy::default(), 0);
        let mut run = |seconds, watts, rate| {
            for _ in 0..seconds {
                queries += rate;
                energy.record(Duration::from_secs(1), watts, queries);
            }
            (energy.joules(), energy.joules_per_query())
        };
        assert_eq!(run(5, None, 10), (None, None));
        assert_eq!(run(10, Some(100.0), 50), (Some(1_000.0), Some(2.0)));
        assert_eq!(run(60, Some(300.0), 1_200), (Some(19_000.0), Some(0.25)));
        assert_eq!(run(1, None, 10), (Some(19_000.0), None));
        assert_eq!(run(10, Some(60.0), 0), (Some(19_600.0), None));
    }
}
