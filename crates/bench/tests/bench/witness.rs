//! What the device's witness counts, and where it stops a build.

use std::{sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sheaf_bench::{
    search::Built,
    suite::{Watch, Witness},
};
use sheaf_core::{Bitmap, Codes, Metric, Payload, PointId, Points, Quantization, VectorSpec};
use sheaf_kernels::{
    Cpu, Device, Rows,
    graph::{Links, Nodes, Walk},
    lists::{Code, Entries, ListQuery, Lists, Probe, Table},
};
use sheaf_service::CancellationToken;

const IVF: Codes = Codes::Ivf(Quantization::None);

fn witness(k: usize, stop: CancellationToken) -> Witness<Arc<dyn Device>> {
    Witness::new(Arc::new(Cpu::new()), Watch::start(Duration::MAX, stop), k)
}

/// One list of three entries.
fn lists() -> Lists {
    let mut entries = Entries::default();
    for row in 0..3 {
        entries.lists.push(0);
        entries.rows.push(row);
        entries.terms.push([1.0, 0.0]);
        entries.codes.extend([1; 16]);
    }
    let mut lists = Lists::new(Code::Bytes, 16, &[3]).unwrap();
    lists.extend(&entries);
    lists
}

#[test]
fn only_a_scan_of_rows_that_gives_k_entries_is_the_index_at_work() {
    let (table, probes) = (
        &Table::of_bytes(&[1.0; 16]).0,
        &[Probe { list: 0, term: 0.0 }],
    );
    let is_credited = |k, are_centroids| {
        let device = witness(k, CancellationToken::new());
        let held = match are_centroids {
            true => device.trainer().hold(lists()).unwrap(),
            false => device.hold(lists()).unwrap(),
        };
        let scan = || Ok((held.scan(&[ListQuery { table, probes }], 10, None)?, 1));
        device.serves(IVF, scan).unwrap().1.by_index
    };
    assert!(is_credited(3, false));
    assert!(!is_credited(4, false));
    assert!(!is_credited(3, true));
}

#[test]
fn a_batch_that_falls_back_is_the_work_of_the_device_and_not_of_the_index() {
    let (spec, mut random) = (
        VectorSpec::new(16, Metric::Euclid).unwrap(),
        StdRng::seed_from_u64(0),
    );
    let values = Vec::from_iter((0..2048 * 16).map(|_| random.random_range(-1.0f32..1.0)));
    let mut points = Points::default();
    for (id, vector) in (0..).zip(values.chunks(16)) {
        points
            .push(&spec, PointId::Integer(id), vector, Payload::new())
            .unwrap();
    }
    let (device, mut points) = (
        Arc::new(witness(10, CancellationToken::new())),
        Some(points),
    );
    let built = Built::fill(spec, device.clone(), &device.trainer(), IVF, || {
        Ok(points.take())
    })
    .unwrap();
    let exactly = |queries: usize| {
        let ask = || {
            Ok((
                built.collection.search(&values[..queries * 16], 10)?,
                queries,
            ))
        };
        let served = device.serves(IVF, ask).unwrap().1;
        (served.by_index, served.by_device)
    };
    assert_eq!([exactly(100), exactly(1)], [(false, true), (false, false)]);
}

#[test]
fn every_hold_scan_and_walk_fails_once_the_run_is_stopped() {
    let stop = CancellationToken::new();
    let device = witness(1, stop.clone());
    let rows = Rows {
        values: &[1.0; 16],
        dimensions: 16,
    };
    let nodes = Arc::new(Nodes::new(1, 64).unwrap());
    let links = Arc::new(Links::new(1, 4, vec![0]).unwrap());
    let walk = Walk {
        beam: 1,
        depth: 1,
        allowed: None,
    };
    let codes = device.encode(Metric::Euclid, rows).unwrap();
    let held = device.hold(lists()).unwrap();
    let graph = device.hold_graph(&nodes, &links).unwrap();
    let failures = || {
        let failures = [
            device.encode(Metric::Euclid, rows).err(),
            device.hold(lists()).err(),
            device.trainer().hold(lists()).err(),
            device.hold_graph(&nodes, &links).err(),
            codes.scan(rows, 1, &Bitmap::full(1)).err(),
            held.scan(&[], 1, None).err(),
            graph.walk(&[], walk).err(),
        ];
        failures.map(|it| it.map(|error| error.message).unwrap_or_default())
    };
    assert_eq!(failures(), [""; 7]);
    stop.cancel();
    assert_eq!(failures(), ["the run was stopped"; 7]);
}
