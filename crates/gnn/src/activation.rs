//! The function that follows a layer.

use serde::Deserialize;

/// Each has the defaults of its namesake in `torch.nn.functional`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activation {
    None,
    Relu,
    LeakyRelu,
    Elu,
    Tanh,
    Sigmoid,
    Silu,
    Softmax,
    LogSoftmax,
}

impl Activation {
    /// Applies it to one row of finite numbers.
    pub fn apply(self, row: &mut [f32]) {
        fn each(row: &mut [f32], function: impl Fn(f32) -> f32) {
            row.iter_mut().for_each(|x| *x = function(*x));
        }
        match self {
            Self::None => {}
            Self::Relu => each(row, |x| x.max(0.0)),
            Self::LeakyRelu => each(row, |x| x.max(0.01 * x)),
            Self::Elu => sheaf_kernels::dense::elu(row),
            Self::Tanh => each(row, f32::tanh),
            Self::Sigmoid => each(row, |x| 1.0 / (1.0 + (-x).exp())),
            Self::Silu => each(row, |x| x / (1.0 + (-x).exp())),
            Self::Softmax | Self::LogSoftmax => {
                let largest = row.iter().copied().fold(f32::MIN, f32::max);
                let sum: f64 = row.iter().map(|x| f64::from((x - largest).exp())).sum();
                let log_sum = sum.ln() as f32;
                each(row, |x| (x - largest - log_sum).max(f32::MIN));
                if self == Self::Softmax {
                    each(row, f32::exp);
                }
            }
        }
    }
}
