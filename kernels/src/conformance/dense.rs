//! The cases for [`Device::multiply`], its scalar reference, and their checker.

use rand::{SeedableRng, rngs::StdRng};
use sheaf_core::limits::MAX_DIMENSIONS;

use super::{Data, Size};
use crate::{Device, Rows, dense::Product};

/// The error that a sum may have, as a share of the sum of its terms' sizes.
pub(super) const TOLERANCE: f64 = 1e-5;

/// One seeded product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    /// The kind of rows. Weights are ordinary.
    pub data: Data,
    /// The number of rows.
    pub rows: usize,
    /// Numbers in a row.
    pub inputs: usize,
    /// Rows of the weights.
    pub outputs: usize,
    /// See [`Product::adds`]. Without it, `out` starts as NaN.
    pub adds: bool,
    /// The seed of all that is random.
    pub seed: u64,
}

/// Every case.
pub fn cases(size: Size) -> Vec<Case> {
    let mut shapes = vec![(size.rows, 40, 24), (size.rows / 3, 64, 128), (0, 3, 5)];
    shapes.extend([1, 5, 6, 7, 97, 129].map(|rows| (rows, 9, 33)));
    shapes.extend([1, 2, 15, 17, 256, 257, 700].map(|inputs| (7, inputs, 19)));
    shapes.extend([1, 7, 8, 16, 31, 48, 63, 64, 65, 130].map(|outputs| (8, 13, outputs)));
    shapes.extend([(1, MAX_DIMENSIONS, 2), (2, 1, MAX_DIMENSIONS)]);
    let kinds = [Data::Ordinary, Data::CommonOffset, Data::HugeCoordinate];
    let cases = shapes.into_iter().enumerate();
    let cases = cases.map(|(at, (rows, inputs, outputs))| Case {
        data: kinds[at % kinds.len()],
        rows,
        inputs,
        outputs,
        adds: at % 2 == 1,
        seed: at as u64,
    });
    cases.collect()
}

impl Case {
    /// Runs it on `device`, and says what differs from the sums in f64.
    pub fn check(&self, device: &dyn Device) -> Result<(), String> {
        let (rng, dimensions) = (&mut StdRng::seed_from_u64(self.seed), self.inputs);
        let rows = self.data.vectors(rng, self.rows, dimensions);
        let weights = Data::Ordinary.vectors(rng, self.outputs, dimensions);
        let before = match self.adds {
            true => Data::Ordinary.vectors(rng, self.rows, self.outputs),
            false => vec![f32::NAN; self.rows * self.outputs],
        };
        let [rows, weights] = [&rows, &weights].map(|values| Rows { values, dimensions });
        let (adds, mut out) = (self.adds, before.clone());
        let product = Product {
            rows,
            weights,
            adds,
        };
        (device.multiply(&product, &mut out)).map_err(|error| format!("{self:?}: {error}"))?;
        for (at, (&found, &before)) in out.iter().zip(&before).enumerate() {
            let (row, output) = (at / self.outputs, at % self.outputs);
            let pairs = rows.row(row).iter().zip(weights.row(output));
            let terms = pairs.map(|(&a, &b)| f64::from(a) * f64::from(b));
            let place = || format!("{self:?}: output {output} of row {row}");
            compare(found, terms.chain(adds.then_some(before.into())), place)?;
        }
        Ok(())
    }
}

/// Checks that `found` is the sum of `terms`, to rounding.
pub(super) fn compare(
    found: f32,
    terms: impl Iterator<Item = f64>,
    place: impl Fn() -> String,
) -> Result<(), String> {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), it| (sum + it, size + it.abs()));
    // What underflows in f32 is no error.
    match (f64::from(found) - sum).abs() <= TOLERANCE * size + 1e-30 {
        true => Ok(()),
        false => Err(format!("{} is {found}, not {sum}", place())),
    }
}
