//! How much the device is used: by this worker, as its `meter` counts, and by all, as NVML says.

mod energy;
mod meter;

use std::{sync::Arc, time::Duration};

pub(crate) use energy::Energy;
pub(crate) use meter::{Meter, Spent};
use sheaf_store::blocking;

use crate::Worker;

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// The weight of one sample in the utilisation.
const WEIGHT: f32 = 0.3;

impl Worker {
    /// How busy the device has been in the last seconds, from 0 to 1.
    pub(crate) fn utilization(&self) -> f32 {
        *self.utilization.lock()
    }

    pub(crate) async fn sample_use(self: Arc<Self>) {
        let (mut before, mut busy_before) = (self.clock.now(), Duration::ZERO);
        loop {
            self.clock.sleep(SAMPLE_PERIOD).await;
            let hardware = self.hardware.clone();
            let activity = blocking(move || Ok(hardware.activity())).await;
            let (activity, now) = (activity.unwrap_or_default(), self.clock.now());
            let (span, busy) = (now - before, self.meter.busy());
            let busy_span = busy.saturating_sub(busy_before).min(span);
            (before, busy_before) = (now, busy);

            // NVML counts neighbours too, but not the host's share of this worker's work.
            let card = activity.utilization_percent.unwrap_or(0) as f32 / 100.0;
            let sample = busy_span.div_duration_f32(span).max(card).min(1.0);
            let mut utilization = self.utilization.lock();
            *utilization += WEIGHT * (sample - *utilization);
            (self.metrics.balance.idle_seconds).inc_by((span - busy_span).as_secs_f64());

            let watts = activity.power_milliwatts.map(|it| f64::from(it) / 1e3);
            let queries = self.metrics.balance.scanned_queries.get();
            self.energy.lock().record(span, watts, queries);
        }
    }
}
