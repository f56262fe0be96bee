//! A state dict in a safetensors file.

use std::collections::BTreeSet;

use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors, tensor::Metadata};
use sheaf_core::{Error, Result};
use sheaf_kernels::Rows;

/// The names that a message lists.
const SHOWN_NAMES: usize = 8;
/// The header is parsed into many small allocations, which nothing reserves.
const MAX_HEADER_BYTES: u64 = 4 << 20;

/// Weights with a row for each output, as `torch.nn.Linear` keeps them.
#[derive(Clone, Debug)]
pub(crate) struct Matrix {
    pub values: Vec<f32>,
    pub inputs: usize,
}

impl Matrix {
    pub fn rows(&self) -> Rows<'_> {
        Rows {
            values: &self.values,
            dimensions: self.inputs,
        }
    }
}

/// The tensors, and which of them no layer has taken yet.
pub(crate) struct Weights<'a> {
    tensors: SafeTensors<'a>,
    unused: BTreeSet<String>,
    /// The module that keys are looked up in.
    pub module: String,
}

impl<'a> Weights<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let header_bytes = file.first_chunk().copied().map(u64::from_le_bytes);
        let why = match file {
            [b'P', b'K', 3, 4, ..] | [0x80, 2, 0x8a, ..] => {
                "they were written by torch.save; use safetensors.torch.save_file".to_owned()
            }
            _ if file.starts_with(b"version https://git-lfs") => {
                "they are a Git LFS pointer".into()
            }
            _ if header_bytes > Some(MAX_HEADER_BYTES) => {
                format!("they do not start with a header of at most {MAX_HEADER_BYTES} bytes")
            }
            _ if claimed_bytes(file) > Some(file.len()) => "they are cut short".into(),
            _ => match SafeTensors::deserialize(file) {
                Err(why) => why.to_string(),
                Ok(tensors) => {
                    return Ok(Self {
                        unused: tensors.names().into_iter().map(Into::into).collect(),
                        tensors,
                        module: String::new(),
                    });
                }
            },
        };
        let message = format!("the weights are not a safetensors file: {why}");
        Err(Error::invalid(message))
    }

    fn name(&self, key: &str) -> String {
        match self.module.as_str() {
            "" => key.to_owned(),
            module => format!("{module}.{key}"),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.tensors.tensor(&self.name(key)).is_ok()
    }

    /// Counts a tensor as used, if it is there.
    pub fn skip(&mut self, key: &str) {
        self.unused.remove(&self.name(key));
    }

    /// The numbers of a tensor, which must have this `shape`.
    pub fn take(&mut self, key: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let name = self.name(key);
        let fault = |why: String| Error::invalid(format!("the tensor `{name}` {why}"));
        let Ok(tensor) = self.tensors.tensor(&name) else {
            let mut all = Vec::from_iter(self.tensors.names());
            all.sort_by_key(|it| (!it.starts_with(&self.module), *it));
            return Err(fault(format!(
                "is missing; the weights have {}",
                list(&all)
            )));
        };
        if tensor.shape() != shape {
            let found = tensor.shape();
            return Err(fault(format!("has the shape {found:?}, not {shape:?}")));
        }
        let values = match tensor.dtype() {
            Dtype::F32 => decode(tensor.data(), f32::from_le_bytes),
            Dtype::F16 => decode(tensor.data(), |it| f16::from_le_bytes(it).into()),
            Dtype::BF16 => decode(tensor.data(), |it| bf16::from_le_bytes(it).into()),
            Dtype::F64 => decode(tensor.data(), |it| f64::from_le_bytes(it) as f32),
            other => return Err(fault(format!("is {other:?}, not F32, F16, BF16 or F64"))),
        };
        if let Some(at) = values.iter().position(|it| !it.is_finite()) {
            let value = values[at];
            let why = format!("has {value} at {at}, which is not a finite 32-bit number");
            return Err(fault(why));
        }
        self.unused.remove(&name);
        Ok(values)
    }

    pub fn matrix(&mut self, key: &str, outputs: usize, inputs: usize) -> Result<Matrix> {
        let values = self.take(key, &[outputs, inputs])?;
        Ok(Matrix { values, inputs })
    }

    /// A matrix that was saved with a row for each input.
    pub fn transposed(&mut self, key: &str, outputs: usize, inputs: usize) -> Result<Matrix> {
        let saved = self.take(key, &[inputs, outputs])?;
        let values = (0..saved.len()).map(|at| saved[at % inputs * outputs + at / inputs]);
        let values = values.collect();
        Ok(Matrix { values, inputs })
    }

    /// The bias, or zeros for a layer that has none.
    pub fn bias(&mut self, key: &str, has_bias: bool, outputs: usize) -> Result<Vec<f32>> {
        match has_bias {
            true => self.take(key, &[outputs]),
            false => Ok(vec![0.0; outputs]),
        }
    }

    /// Refuses tensors that are left over: they mean a layer or an option that the model file lacks.
    pub fn finish(mut self, ignored: &[String]) -> Result<()> {
        for module in ignored {
            let is_inside = |name: &str| {
                let rest = name.strip_prefix(module.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let before = self.unused.len();
            self.unused.retain(|name| !is_inside(name));
            if self.unused.len() == before {
                let message = format!("`ignore` lists `{module}`, which has no unused tensor");
                return Err(Error::invalid(message));
            }
        }
        if self.unused.is_empty() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "no layer uses {}: add the layer or option, or list the module under `ignore`",
            list(&Vec::from_iter(self.unused.iter().map(String::as_str)))
        )))
    }
}

/// The bytes that the header gives the tensors. The library's own check of them can overflow.
fn claimed_bytes(file: &[u8]) -> Option<usize> {
    let (length, rest) = file.split_first_chunk()?;
    let header = rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    Some(serde_json::from_slice::<Metadata>(header).ok()?.data_len())
}

fn decode<const BYTES: usize>(data: &[u8], number: impl Fn([u8; BYTES]) -> f32) -> Vec<f32> {
    data.as_chunks().0.iter().copied().map(number).collect()
}

fn list(names: &[&str]) -> String {
    let shown = Vec::from_iter(names.iter().take(SHOWN_NAMES).map(|it| format!("`{it}`")));
    match names.len() - shown.len() {
        _ if names.is_empty() => "no tensors".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
