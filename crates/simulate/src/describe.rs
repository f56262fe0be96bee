//! What was run, for scripts and for people.

use crate::{case::Case, source::Source, table::Row};

pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Case {
    /// The columns that say what was run.
    pub fn row(&self, source: &Source) -> Row {
        let (model, settings) = (&self.model, self.kind.has_settings.then_some(self.settings));
        let mut row = Row::default();
        row.set("policy", self.kind.name);
        row.set("horizon", self.horizon());
        row.set(
            "discount",
            settings.map(|settings| settings.horizon.discount),
        );
        row.set("penalty", settings.map(|settings| settings.penalty));
        row.set("workers", model.speeds.len());
        row.set("slots", model.slots);
        row.set("noiseLower", model.noise.lower);
        row.set("noiseUpper", model.noise.upper);
        row.set("ageLimit", model.age_limit);
        row.set("trace", source.name.as_str());
        row.set("requests", source.count());
        row.set("seed", source.seed(0));
        row.set("repeats", source.repeats);
        if let Some((axis, value)) = self.point {
            row.set("sweep", axis.name());
            row.set("sweepValue", value);
        }
        if source.is_recording() {
            row.set("speedup", self.speedup);
        }
        row
    }

    /// Adds the rest of the model. It goes last, so that no older column of a CSV moves.
    pub fn set_constants(&self, row: &mut Row) {
        row.set("speeds", self.speeds());
        row.set("stepSeconds", self.model.step_seconds);
        row.set("loadSeconds", self.model.load_seconds);
        row.set("idleWatts", self.model.idle_watts);
        row.set("peakWatts", self.model.peak_watts);
        row.set("powerExponent", self.model.power_exponent);
    }

    /// The shortest `--speeds` that gives these workers.
    fn speeds(&self) -> String {
        let speeds = &self.model.speeds;
        let repeats_after = |&count: &usize| speeds.starts_with(&speeds[count..]);
        let count = (1..speeds.len())
            .find(repeats_after)
            .unwrap_or(speeds.len());
        Vec::from_iter(speeds[..count].iter().map(f64::to_string)).join(",")
    }

    /// Such as "8 workers x 16 slots, age limit 100".
    pub fn describe(&self) -> String {
        let (model, noise, speeds) = (&self.model, self.model.noise, self.speeds());
        let parts = [
            Some(format!(
                "{} x {}",
                counted(model.speeds.len(), "worker", "workers"),
                counted(model.slots, "slot", "slots")
            )),
            (speeds != "1").then(|| format!("speeds {speeds}")),
            (noise.lower + noise.upper > 0.0)
                .then(|| format!("noise -{} to +{}", noise.lower, noise.upper)),
            model.age_limit.map(|steps| format!("age limit {steps}")),
            (self.speedup != 1.0).then(|| format!("speedup {}", self.speedup)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}
