//! Times encoding and scanning by the host's clock, so that copies and launches count.

use std::time::{Duration, Instant};

use anyhow::Result;
use sheaf_core::{Metric, limits::MAX_K};
use sheaf_kernels::{Codes, Cpu, Device, conformance::Case, cuda::Gpu};

use crate::{
    Size,
    report::{Outcome, Timing},
    steps::Steps,
    trial::{Trial, ordinary},
};

/// Queries and k: each kernel at its widest, a batch of several rounds, and large k.
const SCANS: [(usize, usize); 9] = [
    (1, 10),
    (8, 10),
    (32, 10),
    (64, 10),
    (128, 10),
    (1024, 10),
    (1, 100),
    (1024, 100),
    (1, MAX_K),
];

/// Shortlists of each batch that are compared with the reference before it is timed.
pub const VERIFIED: usize = 4;

pub fn add(steps: &mut Steps) {
    let size = steps.size;
    // Real sizes are far beyond any L2 cache.
    let real = [
        (Metric::Cosine, 1_000_000, 768),
        (Metric::Euclid, 4_000_000, 128),
        (Metric::Manhattan, 4_000_000, 128),
    ];
    for &(metric, rows, dimensions) in size.pick(&[(Metric::Euclid, 300, 32)][..], &real) {
        let case = ordinary(metric, rows, dimensions, size.pick(32, 1024));
        let name = format!("benchmark {metric} {rows} x {dimensions}");
        steps.add(&name, move |gpu| measure(gpu, case, size));
    }
}

fn measure(gpu: &Gpu, case: Case, size: Size) -> Result<Outcome> {
    let mut trial = Trial::new(case);
    let start = Instant::now();
    let codes = trial.encode(gpu)?;
    let encode_seconds = start.elapsed().as_secs_f64();

    let mut scans = Vec::new();
    for (queries, k) in SCANS {
        if queries <= case.queries && k < case.rows {
            trial.case.k = k;
            scans.push(time_scan(&trial, &*codes, queries, size)?);
        }
    }
    let row_bytes = size_of_val(&*trial.input.rows);
    Ok(Outcome::Measured {
        encode_gigabytes_per_second: Some(row_bytes as f64 / encode_seconds / 1e9),
        scans,
    })
}

pub fn time_scan(trial: &Trial, codes: &dyn Codes, queries: usize, size: Size) -> Result<Timing> {
    let Case {
        rows,
        dimensions,
        k,
        ..
    } = trial.case;
    // This also warms up. A scan that gave up would be quick, and would mean nothing.
    let lists = trial.scan(codes, queries)?;
    trial.verify(&lists, queries.div_ceil(VERIFIED))?;
    trial.require_short(&lists, 3 * k + 64)?;

    let seconds = median_seconds(size, || trial.scan(codes, queries))?;
    let (bytes, operations) = (codes.bytes() as usize, 2 * queries * rows * dimensions);
    Ok(Timing::of(queries, k, seconds, bytes, operations))
}

/// Times work on rows that the host holds, once on each side: the bus may cost more than the card saves.
pub fn add_beside_host(
    steps: &mut Steps,
    name: &str,
    measure: impl Fn(&dyn Device) -> Result<Vec<Timing>> + Copy + 'static,
) {
    let measured = |scans| Outcome::Measured {
        encode_gigabytes_per_second: None,
        scans,
    };
    steps.add(&format!("benchmark {name}, on the card"), move |gpu| {
        measure(&gpu.card_only()).map(measured)
    });
    steps.add(&format!("benchmark {name}, on the host"), move |_| {
        measure(&Cpu::new()).map(measured)
    });
}

pub fn median_seconds<T>(size: Size, mut run: impl FnMut() -> Result<T>) -> Result<f64> {
    let (mut times, begun) = (Vec::new(), Instant::now());
    let (least_runs, least_time) = size.pick((1, Duration::ZERO), (5, Duration::from_millis(500)));
    while times.len() < least_runs || begun.elapsed() < least_time {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}
