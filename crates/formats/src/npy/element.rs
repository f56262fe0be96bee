//! The types of number that a `.npy` file may hold.

use std::str::FromStr;

use half::f16;

use crate::error::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Float,
    Signed,
    Unsigned,
}

/// A NumPy type such as `<f4`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element {
    kind: Kind,
    big_endian: bool,
    pub bytes: usize,
}

impl FromStr for Element {
    type Err = String;

    fn from_str(descr: &str) -> Result<Self, String> {
        let name = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let (kind, digit) = match *name.as_bytes() {
            [b'f', digit @ (b'2' | b'4' | b'8')] => (Kind::Float, digit),
            [b'i', digit @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Signed, digit),
            [b'u', digit @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Unsigned, digit),
            _ => {
                return Err(format!(
                    "the type {} is not supported: use float16, float32, float64 or integers",
                    quote(descr)
                ));
            }
        };
        Ok(Self {
            kind,
            big_endian: descr.starts_with('>'),
            bytes: usize::from(digit - b'0'),
        })
    }
}

impl Element {
    /// Appends the numbers in `raw`, rounded to 32 bits.
    pub fn to_floats(self, raw: &[u8], out: &mut Vec<f32>) {
        let bits = self.bits(raw);
        match (self.kind, self.bytes) {
            // Nearly every file is of this type, which compiles to a copy.
            (Kind::Float, 4) if !self.big_endian => {
                out.extend(raw.as_chunks().0.iter().map(|b| f32::from_le_bytes(*b)));
            }
            (Kind::Float, 2) => out.extend(bits.map(|b| f16::from_bits(b as u16).to_f32())),
            (Kind::Float, 4) => out.extend(bits.map(|b| f32::from_bits(b as u32))),
            (Kind::Float, _) => out.extend(bits.map(|b| f64::from_bits(b) as f32)),
            (Kind::Signed, _) => out.extend(bits.map(|b| self.signed(b) as f32)),
            (Kind::Unsigned, _) => out.extend(bits.map(|b| b as f32)),
        }
    }

    /// Appends the integers in `raw`.
    pub fn to_integers(self, raw: &[u8], out: &mut Vec<i64>) -> Result<(), String> {
        for bits in self.bits(raw) {
            out.push(match self.kind {
                Kind::Float => return Err(format!("holds float{}, not integers", 8 * self.bytes)),
                Kind::Signed => self.signed(bits),
                Kind::Unsigned => i64::try_from(bits)
                    .map_err(|_| format!("{bits} does not fit a signed 64-bit integer"))?,
            });
        }
        Ok(())
    }

    /// The integers in `raw`, none of which may be negative.
    pub fn to_unsigned(self, raw: &[u8]) -> Result<Vec<u64>, String> {
        let unsigned = |bits| match self.kind {
            Kind::Float => Err(format!("holds float{}, not integers", 8 * self.bytes)),
            Kind::Signed if self.signed(bits) < 0 => Err(format!(
                "holds {}, and no id is negative",
                self.signed(bits)
            )),
            _ => Ok(bits),
        };
        self.bits(raw).map(unsigned).collect()
    }

    fn bits(self, raw: &[u8]) -> impl Iterator<Item = u64> {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        raw.chunks_exact(self.bytes).map(move |number| {
            if self.big_endian {
                number.iter().fold(0, append)
            } else {
                number.iter().rfold(0, append)
            }
        })
    }

    fn signed(self, bits: u64) -> i64 {
        let spare = 64 - 8 * self.bytes;
        (bits << spare).cast_signed() >> spare
    }
}
