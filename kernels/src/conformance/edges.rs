//! The cases for [`Device::aggregate`], its scalar reference, and their checker.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Data, Size, dense::compare};
use crate::{
    Device, Rows,
    edges::{Aggregation, Combine, Total},
};

/// A kind of [`Combine`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// A sum without weights.
    Sum,
    /// A sum with weights of either sign.
    Weighted,
    /// The largest numbers.
    Max,
    /// A softmax.
    Softmax {
        /// Its heads.
        heads: usize,
        /// The largest size of a logit of a source or target.
        reach: f32,
        /// The factor of a negative logit.
        negative_slope: f32,
    },
}

/// One seeded aggregation. Every other target has folded in rows before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// How rows are combined.
    pub form: Form,
    /// The number of targets.
    pub targets: usize,
    /// The rows that edges come from.
    pub sources: usize,
    /// Numbers in a row.
    pub width: usize,
    /// A target has from none to this many edges.
    pub degree: usize,
    /// The edges that the middle target has beyond those.
    pub hub_edges: usize,
    /// The seed of all that is random.
    pub seed: u64,
}

/// Every case.
pub fn cases(size: Size) -> Vec<Case> {
    let softmax = |heads, reach, negative_slope| Form::Softmax {
        heads,
        reach,
        negative_slope,
    };
    let mut cases = Vec::new();
    let mut add = |form, [targets, sources, width, degree, hub_edges]: [usize; 5]| {
        cases.push(Case {
            form,
            targets,
            sources,
            width,
            degree,
            hub_edges,
            seed: cases.len() as u64,
        });
    };
    for form in [Form::Sum, Form::Weighted, Form::Max, softmax(1, 2.0, 0.25)] {
        add(form, [size.rows, size.rows / 2, 24, 8, 0]);
        add(form, [5, 90, 6, 2, 10 * size.rows]);
        add(form, [0, 4, 3, 0, 0]);
        add(form, [3, 0, 3, 0, 0]);
        for width in [1, 15, 16, 33, 119, 1_100] {
            add(form, [6, 9, width, 5, 0]);
        }
    }
    for (heads, width) in [(8, 32), (8, 1), (3, 7), (17, 2), (40, 5), (2, 70)] {
        add(softmax(heads, 3.0, 0.25), [20, 30, heads * width, 6, 270]);
    }
    for negative_slope in [0.0, 1.0, 2.0, -0.5] {
        add(softmax(2, 3.0, negative_slope), [12, 30, 8, 6, 0]);
    }
    for reach in [0.0, 60.0, 4_000.0] {
        add(softmax(4, reach, 0.25), [12, 200, 8, 6, 600]);
    }
    cases
}

/// What a case gives a device.
struct Input {
    values: Vec<f32>,
    starts: Vec<u32>,
    sources: Vec<u32>,
    weights: Vec<f32>,
    logits: [Vec<f32>; 2],
    out: Vec<f32>,
    totals: Vec<Total>,
}

impl Case {
    fn input(&self) -> Input {
        let rng = &mut StdRng::seed_from_u64(self.seed);
        let (mut starts, mut sources) = (vec![0], Vec::new());
        for target in 0..self.targets {
            let extra = usize::from(target == self.targets / 2) * self.hub_edges;
            for _ in 0..rng.random_range(0..=self.degree) + extra {
                sources.push(rng.random_range(0..self.sources as u32));
            }
            starts.push(sources.len() as u32);
        }
        let (heads, reach, nothing) = match self.form {
            Form::Softmax { heads, reach, .. } => (heads, reach, 0.0),
            Form::Max => (0, 0.0, f32::NEG_INFINITY),
            Form::Sum | Form::Weighted => (0, 0.0, 0.0),
        };
        // Sixteenths add without rounding, so even huge logits have one right answer.
        let mut logits = |rows: usize| -> Vec<f32> {
            let units = Data::Ordinary.vectors(rng, rows, heads).into_iter();
            units.map(|it| (it * reach * 16.0).round() / 16.0).collect()
        };
        let (earlier, logits) = (
            logits(self.targets),
            [self.sources, self.targets].map(logits),
        );
        let totals = earlier.into_iter().enumerate().map(|(at, largest)| {
            let weight = 1.5;
            [Total::EMPTY, Total { largest, weight }][at / heads % 2]
        });
        let mut out = Data::Ordinary.vectors(rng, self.targets, self.width);
        (out.chunks_mut(self.width).step_by(2)).for_each(|row| row.fill(nothing));
        Input {
            values: Data::Ordinary.vectors(rng, self.sources, self.width),
            weights: Data::Ordinary.vectors(rng, sources.len(), 1),
            totals: totals.collect(),
            starts,
            sources,
            logits,
            out,
        }
    }

    /// Runs it on `device`, and says what differs from the reference in f64.
    pub fn check(&self, device: &dyn Device) -> Result<(), String> {
        let input = self.input();
        let weights = (self.form == Form::Weighted).then_some(&input.weights[..]);
        let aggregation = Aggregation {
            values: Rows {
                values: &input.values,
                dimensions: self.width,
            },
            starts: &input.starts,
            sources: &input.sources,
            combine: match self.form {
                Form::Sum | Form::Weighted => Combine::Sum { weights },
                Form::Max => Combine::Max,
                Form::Softmax {
                    heads,
                    negative_slope,
                    ..
                } => Combine::Softmax {
                    heads,
                    source_logits: &input.logits[0],
                    target_logits: &input.logits[1],
                    negative_slope,
                },
            },
        };
        let (mut out, mut totals) = (input.out.clone(), input.totals.clone());
        let done = device.aggregate(&aggregation, &mut out, &mut totals);
        done.map_err(|error| format!("{self:?}: {error}"))?;
        let mut targets = 0..self.targets;
        let checked = targets.try_for_each(|it| check(&aggregation, it, &input, &out, &totals));
        checked.map_err(|fault| format!("{self:?}: {fault}"))
    }
}

fn check(
    aggregation: &Aggregation<'_>,
    target: usize,
    before: &Input,
    out: &[f32],
    totals: &[Total],
) -> Result<(), String> {
    let Aggregation { values, starts, .. } = *aggregation;
    let edges = starts[target] as usize..starts[target + 1] as usize;
    let sources = aggregation.sources[edges.clone()]
        .iter()
        .map(|&it| it as usize);
    let heads = aggregation.heads().max(1);
    for head in 0..heads {
        let (mut kept, mut factors) = (1.0, vec![1.0; edges.len()]);
        match aggregation.combine {
            Combine::Sum { weights: Some(all) } => {
                factors = all[edges.clone()].iter().map(|&it| it.into()).collect();
            }
            Combine::Softmax {
                source_logits,
                target_logits,
                negative_slope,
                ..
            } => {
                let at = target * heads + head;
                let sums = sources.clone().map(|it| source_logits[it * heads + head]);
                let sums = sums.map(|theirs| theirs + target_logits[at]);
                let logits = sums.map(|sum| if sum < 0.0 { sum * negative_slope } else { sum });
                let (earlier, found) = (before.totals[at], totals[at]);
                let largest = logits.clone().fold(earlier.largest, f32::max);
                let place = || format!("the total of head {head} of target {target}");
                if found.largest != largest {
                    return Err(format!("{} is {found:?}, not of {largest}", place()));
                }
                let weight = |logit: f32| f64::from(logit - largest).exp();
                factors = logits.map(weight).collect();
                kept = if edges.is_empty() {
                    1.0
                } else {
                    weight(earlier.largest)
                };
                let terms = factors.iter().copied();
                compare(
                    found.weight,
                    terms.chain([kept * f64::from(earlier.weight)]),
                    place,
                )?;
            }
            Combine::Sum { weights: None } | Combine::Max => {}
        }
        let width = values.dimensions / heads;
        for column in head * width..(head + 1) * width {
            let at = target * values.dimensions + column;
            let place = || format!("column {column} of target {target}");
            let numbers = sources.clone().map(|source| values.row(source)[column]);
            if let Combine::Max = aggregation.combine {
                let largest = numbers.fold(before.out[at], f32::max);
                if out[at] != largest {
                    return Err(format!("{} is {}, not {largest}", place(), out[at]));
                }
            } else {
                let terms = numbers
                    .zip(&factors)
                    .map(|(it, factor)| f64::from(it) * factor);
                compare(
                    out[at],
                    terms.chain([kept * f64::from(before.out[at])]),
                    place,
                )?;
            }
        }
    }
    Ok(())
}
