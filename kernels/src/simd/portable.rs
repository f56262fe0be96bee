//! The operations in plain Rust: their definition, and the fallback for any processor.

use std::array::from_fn;

use super::Simd;

/// As many as AVX-512 has, so that its block layout is tested on every machine.
const LANES: usize = 16;

/// No special instructions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

impl Simd for Portable {
    const LANES: usize = LANES;
    const QUERIES: usize = 3;
    const LINE_REGISTERS: usize = 1;
    const NARROW: bool = false;

    type Ints = [i32; LANES];
    type Floats = [f32; LANES];

    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn ints(self, value: i32) -> Self::Ints {
        [value; LANES]
    }

    #[inline(always)]
    fn floats(self, value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn dot(self, mut sums: Self::Ints, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints {
        for shift in [0, 8, 16, 24] {
            for lane in 0..LANES {
                let (a, b) = (
                    (unsigned[lane] >> shift) as u8,
                    (signed[lane] >> shift) as i8,
                );
                sums[lane] = sums[lane].wrapping_add(i32::from(a) * i32::from(b));
            }
        }
        sums
    }

    #[inline(always)]
    fn add_halves(self, totals: Self::Ints, halves: Self::Ints) -> Self::Ints {
        from_fn(|lane| totals[lane] + i32::from(halves[lane] as i16) + (halves[lane] >> 16))
    }

    #[inline(always)]
    fn min_bytes(self, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        let [a, b]: [[u8; 4 * LANES]; 2] = bytemuck::cast([a, b]);
        bytemuck::cast::<[u8; 4 * LANES], _>(from_fn(|at| a[at].min(b[at])))
    }

    #[inline(always)]
    fn to_floats(self, ints: Self::Ints) -> Self::Floats {
        from_fn(|lane| ints[lane] as f32)
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> Self::Floats {
        let padded = || from_fn(|lane| values.get(lane).copied().unwrap_or(0.0));
        values.first_chunk().copied().unwrap_or_else(padded)
    }

    #[inline(always)]
    fn load_ints(self, values: &[i32]) -> Self::Ints {
        from_fn(|lane| values[lane])
    }

    #[inline(always)]
    fn load_halves(self, values: &[u16]) -> Self::Floats {
        from_fn(|lane| half::f16::from_bits(values[lane]).to_f32())
    }

    #[inline(always)]
    fn store(self, floats: Self::Floats, values: &mut [f32]) {
        values[..LANES].copy_from_slice(&floats);
    }

    #[inline(always)]
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] + b[lane])
    }

    #[inline(always)]
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] - b[lane])
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn abs(self, a: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane].abs())
    }

    #[inline(always)]
    fn sum(self, mut a: Self::Floats) -> f32 {
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                a[lane] += a[lane + half];
            }
        }
        a[0]
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane] + c[lane])
    }

    #[inline(always)]
    fn at_most(self, a: Self::Floats, b: Self::Floats) -> u32 {
        (0..LANES).fold(0, |bits, lane| bits | u32::from(a[lane] <= b[lane]) << lane)
    }

    #[inline(always)]
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| if a[lane] > b[lane] { a[lane] } else { b[lane] })
    }

    #[inline(always)]
    fn low_bits_as_exponent(self, a: Self::Floats) -> Self::Floats {
        from_fn(|lane| f32::from_bits(a[lane].to_bits() << 23))
    }
}
