//! What a run would take, worked out before anything is allocated.
//!
//! These figures only admit or refuse a run, and none is reported. The times are round figures for
//! one core of a release build, and the time limit ends a run that they misjudge.

use std::{fmt, time::Duration};

use sheaf_core::{
    Codes, Error, ErrorKind, Hit, Metric, Result, VectorSpec,
    memory::{ByteSize, Footprint},
};
use sheaf_gnn::{Graph, Link, Model, Pass};
use sheaf_index::ivf::Recipe;

use super::{
    Machine, Room,
    ask::{Case, Plan, Work},
    network::Layer,
    timing::MIN_CALLS,
};
use crate::search::MAX_PART_BYTES;

/// Batches of rows on their way in, a scan's candidates, and the codes that tuning makes.
const SCRATCH_BYTES: u64 = 256 << 20;
/// Making up one number, and storing and coding it.
const NUMBER_NANOS: f64 = 15.0;
/// Comparing one number of an f32 row with a query's, and one multiply-add of a layer.
const PRODUCT_NANOS: f64 = 0.06;
/// A card does the work of so many cores, or more.
const GPU_CORES: f64 = 200.0;

/// Why [`check`] refused a run. A card or a disk that fills later is a failure, and not this.
#[derive(Debug)]
pub struct TooMuch(pub String);

impl fmt::Display for TooMuch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for TooMuch {}

struct Need {
    ram_bytes: u64,
    gpu_bytes: u64,
    disk_bytes: u64,
    nanos: f64,
    results: usize,
}

/// Refuses a `plan` that would not fit in `room`, or end within the machine's time limit.
pub fn check(plan: &Plan, machine: &Machine, room: &Room) -> Result<()> {
    let (setup, mut seconds) = (&machine.setup, 0.0);
    let refuse = |why| Err(Error::new(ErrorKind::Full, why));
    let disk = format!("disk in {}", room.folder.display());
    for case in &plan.cases {
        let threads = machine.about.threads.min(cores()) as f64;
        let need = match case.work {
            Work::Search(metric, codes) => search(plan, case, metric, codes, threads),
            Work::Network(layer) => network(plan, layer, threads)?,
        };
        for (place, needed, free) in [
            ("GPU memory", need.gpu_bytes, room.gpu_bytes.unwrap_or(0)),
            ("RAM", need.ram_bytes + SCRATCH_BYTES, room.ram_bytes),
            (disk.as_str(), need.disk_bytes, room.disk_bytes),
        ] {
            if needed > free {
                let (name, needed, free) = (case.work.name(), ByteSize(needed), ByteSize(free));
                return refuse(format!(
                    "{name} would need {needed} of {place}, and {free} is free"
                ));
            }
        }
        let each = setup.warmup.as_secs_f64() + setup.duration.as_secs_f64();
        seconds += need.nanos / 1e9 + need.results as f64 * each;
    }
    if seconds > setup.time_limit.as_secs_f64() {
        let about = humantime::format_duration(Duration::from_secs(seconds.ceil() as u64));
        let limit = humantime::format_duration(setup.time_limit);
        return refuse(format!(
            "the run would take about {about}, and --time-limit is {limit}"
        ));
    }
    Ok(())
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn search(plan: &Plan, case: &Case, metric: Metric, codes: Codes, threads: f64) -> Need {
    let Plan {
        dimensions,
        rows,
        k,
        ..
    } = *plan;
    let footprint = Footprint::with_codes(codes, rows as u64, dimensions, 0);
    // A part stands beside its rewrite, and is made on the host.
    let part_bytes = footprint.code_bytes.min(MAX_PART_BYTES);
    let disk_bytes = footprint.disk_bytes + footprint.disk_bytes.min(2 * MAX_PART_BYTES);
    let device_bytes = footprint.code_bytes + part_bytes;
    let (gpu_bytes, held_bytes) = match case.on_gpu {
        true => (device_bytes, 0),
        false => (0, device_bytes),
    };
    let spec = VectorSpec { dimensions, metric };
    let sample_rows =
        (codes.quantization()).map_or(0, |it| Recipe::new(spec, it, rows).sample_rows());
    let largest_batch = plan.batches.iter().copied().max().unwrap_or(1);
    let vectors = 3 * (sample_rows + plan.queries) + largest_batch;
    let hits = 2 * k * (plan.checked_queries() + largest_batch);
    let beside_bytes = (4 * dimensions * vectors + size_of::<Hit>() * hits) as u64;

    let (rows, dimensions) = (rows as f64, dimensions as f64);
    let (row_nanos, share_scanned) = match codes {
        Codes::Flat => (0.0, 1.0),
        Codes::Ivf(_) => (20e3 + 40.0 * dimensions, 0.05),
        Codes::Hnsw(_) => (60e3 + 50.0 * dimensions, 0.01),
    };
    let pair_nanos = 8.0 + PRODUCT_NANOS * dimensions;
    let truth = plan.checked_queries() as f64 * rows * pair_nanos;
    let scanners = if case.on_gpu { GPU_CORES } else { threads };
    let time_batches = |&batch: &usize| {
        let queries = plan.queries.max(MIN_CALLS * batch) + plan.checked_queries() + 2 * batch;
        // A batch shares the reading of the codes.
        let scan = rows * dimensions * (0.1 / batch as f64 + 0.01) * share_scanned;
        queries as f64 * (scan / scanners + 5e3 + 4.0 * k as f64 * pair_nanos / threads)
    };
    let (queries, recalls): (f64, _) = (
        plan.batches.iter().map(time_batches).sum(),
        plan.recalls(codes).len(),
    );
    Need {
        // The mapped rows count too: if they were paged out, the disk would be timed. And on Cloud
        // Run, as in a tmpfs, files are RAM.
        ram_bytes: disk_bytes + held_bytes + part_bytes + 2 * footprint.id_bytes + beside_bytes,
        gpu_bytes,
        disk_bytes,
        nanos: rows * dimensions * NUMBER_NANOS
            + (rows * row_nanos + truth) / threads
            + queries * recalls as f64,
        results: plan.batches.len() * recalls,
    }
}

/// A card holds nothing of a network, beyond its reserve.
fn network(plan: &Plan, layer: Layer, threads: f64) -> Result<Need> {
    let design = layer.design(plan.dimensions)?;
    let (rows, dimensions, k) = (plan.rows as u64, plan.dimensions as u64, plan.k as u64);
    let weight_bytes = 8 * dimensions * (dimensions + 1);
    // The graph is made from links, and each pass takes a copy of it.
    let graph_bytes = Graph::bytes(1, rows) + rows * k * Graph::EDGE_BYTES;
    let ram_bytes = 2 * (graph_bytes + weight_bytes)
        + rows * (k * size_of::<Link>() as u64 + 4 * dimensions)
        + Model::bytes(&design, weight_bytes)
        + Pass::bytes(&design, rows);

    let (rows, dimensions, k) = (rows as f64, dimensions as f64, k as f64);
    let pass = rows * dimensions * (PRODUCT_NANOS * dimensions + 0.3 * k + 2.0);
    let reference = plan.checked_queries() as f64 * (k + 2.0) * dimensions * dimensions;
    let made_numbers = (rows + 2.0 * dimensions) * dimensions + rows * k;
    Ok(Need {
        ram_bytes,
        gpu_bytes: 0,
        disk_bytes: 0,
        nanos: made_numbers * NUMBER_NANOS + ((MIN_CALLS + 2) as f64 * pass + reference) / threads,
        results: 1,
    })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::suite::{Kind, Suite};

    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        suite: Suite,
    }

    #[test]
    fn the_place_that_is_short_is_named_with_what_is_free() {
        let Suite { ask, setup, .. } = Arguments::parse_from(["", "--device", "cpu"]).suite;
        let machine = Machine::open(setup).unwrap();
        let verdict = |kind, ram_bytes, disk_bytes| {
            let room = Room {
                ram_bytes,
                gpu_bytes: None,
                disk_bytes,
                folder: "/scratch".into(),
            };
            let checked = check(&ask.plan(kind, &machine).unwrap(), &machine, &room);
            checked.map_or_else(|error| error.message, |()| "fits".into())
        };
        assert_eq!(verdict(Kind::Full, 1 << 30, 1 << 30), "fits");
        assert_eq!(verdict(Kind::Gnn, 1 << 30, 0), "fits");
        for kind in [Kind::Hnsw, Kind::Gnn] {
            assert!(verdict(kind, 300 << 20, 1 << 30).ends_with("of RAM, and 300.0 MiB is free"));
        }
        let short = verdict(Kind::Hnsw, 1 << 30, 50 << 20);
        assert!(
            short.ends_with("of disk in /scratch, and 50.0 MiB is free"),
            "{short}"
        );
    }
}
