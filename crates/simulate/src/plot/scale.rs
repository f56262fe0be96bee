//! The axes of a chart.

/// Values that span more than this factor would hide the small ones on a linear axis.
const LOG_SPAN: f64 = 100.0;
/// An axis has about so many ticks.
const TICKS: f64 = 6.0;
const UNITS: [(f64, &str); 3] = [(1e9, "G"), (1e6, "M"), (1e3, "k")];

/// An axis that begins and ends on round numbers.
pub struct Scale {
    /// If so, `first` and `tick` are powers of ten.
    is_log: bool,
    first: f64,
    tick: f64,
    ticks: u32,
}

impl Scale {
    /// An axis for those of `values` that are above 0, if they lie far apart.
    pub fn logarithmic(values: impl Iterator<Item = f64>) -> Option<Self> {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = (values.filter(|&value| value > 0.0)).fold((f64::MAX, 0.0), widen);
        (high / low > LOG_SPAN).then(|| {
            let (first, last) = (low.log10().floor(), high.log10().ceil());
            let tick = ((last - first) / TICKS).ceil();
            Self {
                is_log: true,
                first,
                tick,
                ticks: ((last - first) / tick).ceil() as u32,
            }
        })
    }

    pub fn covering(values: impl Iterator<Item = f64>) -> Self {
        let (mut low, mut high, mut is_whole) = (f64::MAX, 0.0_f64, true);
        for value in values {
            (low, high) = (low.min(value), value.max(high));
            is_whole &= value.fract() == 0.0;
        }
        let (low, high) = if high - low > 1e-6 * high {
            (low.max(0.0), high)
        } else {
            (0.0, if high > 0.0 { high } else { 1.0 })
        };
        // There is no half of a worker or a slot.
        let rough = ((high - low) / TICKS).max(if is_whole { 1.0 } else { 0.0 });
        let power = 10f64.powf(rough.log10().floor());
        let tick = power
            * [1.0, 2.0, 5.0]
                .into_iter()
                .find(|n| n * power >= rough)
                .unwrap_or(10.0);
        let first = (low / tick).floor() * tick;
        Self {
            is_log: false,
            first,
            tick,
            ticks: ((high - first) / tick - 1e-9).ceil() as u32,
        }
    }

    /// Where `value` lies, on an axis that is drawn `from` one place `to` another.
    pub fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let value = if self.is_log {
            value.max(0.0).log10()
        } else {
            value
        };
        from + (to - from) * ((value - self.first) / self.tick / f64::from(self.ticks)).max(0.0)
    }

    pub fn marks(&self) -> impl Iterator<Item = (f64, String)> {
        (0..=self.ticks).map(move |at| {
            let value = self.first + f64::from(at) * self.tick;
            if self.is_log {
                let power = 10f64.powi(value as i32);
                (power, label(power, power))
            } else {
                (value, label(value, self.tick))
            }
        })
    }
}

/// `value`, in the unit and with the decimals that a `tick` needs.
fn label(value: f64, tick: f64) -> String {
    let (unit, suffix) = (UNITS.into_iter().find(|(unit, _)| tick >= *unit)).unwrap_or((1.0, ""));
    let decimals = (-(tick / unit).log10() - 1e-9).ceil().max(0.0) as usize;
    match value {
        0.0 => "0".into(),
        _ => format!("{:.decimals$}{suffix}", value / unit),
    }
}
