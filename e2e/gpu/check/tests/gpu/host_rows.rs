//! Work on rows that the host holds: who does it, and what it needs of the card.

use sheaf_core::{ErrorKind, limits::MAX_DIMENSIONS};
use sheaf_kernels::{
    Device, Rows,
    attention::Attention,
    conformance::{Size, attention, dense, edges},
    cuda::Gpu,
    dense::Product,
    edges::{Aggregation, Combine},
};
use sim_cards::{Card, simulate};

use crate::journal::Journal;

pub fn attend(gpu: &Gpu, queries: usize, key_width: usize) {
    let case = attention::Case {
        queries,
        key_width,
        reach: 10.0,
        ..attention::cases()[0]
    };
    case.check(gpu).unwrap();
}

pub fn multiply(gpu: &Gpu) {
    dense::cases(Size::SMALL)[0].check(gpu).unwrap();
}

/// Over 10 targets and 10 sources.
pub fn aggregate(gpu: &Gpu, edges: usize) {
    aggregate_from(gpu, 10, edges);
}

fn aggregate_from(gpu: &Gpu, sources: usize, edges: usize) {
    let case = edges::Case {
        form: edges::Form::Sum,
        targets: 10,
        sources,
        width: 4,
        degree: 0,
        hub_edges: edges,
        seed: 0,
    };
    case.check(gpu).unwrap();
}

#[test]
fn the_host_keeps_the_work_that_the_bus_would_slow_down() {
    simulate(&[Card::new(0, 1 << 30)], |_| {
        let (journal, gpu) = (Journal::start(), Gpu::open(0).unwrap());
        let (both, none) = (["attention_spans", "attention_merge"], [""; 0]);
        assert_eq!(journal.kernels(|| attend(&gpu, 32, 8)), both);
        assert_eq!(journal.kernels(|| attend(&gpu, 31, 8)), none);
        assert_eq!(journal.kernels(|| attend(&gpu, 32, 7)), none);
        assert_eq!(journal.kernels(|| attend(&gpu.card_only(), 1, 1)), both);

        assert_eq!(journal.kernels(|| aggregate(&gpu, 21)), ["edges_sum"]);
        assert_eq!(journal.kernels(|| aggregate(&gpu, 20)), none);
        // These edges make two pieces, so the rows cross the bus twice.
        let of_two_pieces = |sources| journal.kernels(|| aggregate_from(&gpu, sources, 140_000));
        assert_eq!(of_two_pieces(60_000), ["edges_sum"; 2]);
        assert_eq!(of_two_pieces(80_000), none);
        let forced = journal.kernels(|| aggregate(&gpu.card_only(), 1));
        assert_eq!(forced, ["edges_sum"]);
        assert_eq!(journal.kernels(|| multiply(&gpu)), ["dense_product"]);
    });
}

#[test]
fn a_full_card_does_it_all_and_holds_nothing() {
    simulate(&[Card::new(0, 1 << 30)], |machine| {
        let gpu = Gpu::open(0).unwrap().card_only();
        machine
            .update(|cards| cards[0].other_tenants_bytes = 1 << 30)
            .unwrap();
        attend(&gpu, 3, 8);
        multiply(&gpu);
        aggregate(&gpu, 50);
        assert_eq!((gpu.held_bytes(), gpu.fault()), (0, None));
    });
}

/// What each operation makes of one row of ones, with a wrong row or length if it is `spoiled`.
fn failures(gpu: &Gpu, dimensions: usize, spoiled: bool) -> [Option<ErrorKind>; 3] {
    let (values, extra) = (&vec![1.0; dimensions], usize::from(spoiled));
    let rows = Rows { values, dimensions };
    let attention = Attention {
        queries: rows,
        heads: 1,
        scale: 0.0,
        keys: rows,
        values: rows,
        key_rows: &[extra as u32],
        value_rows: &[0],
    };
    let product = Product {
        rows,
        weights: rows,
        adds: false,
    };
    let aggregation = Aggregation {
        values: rows,
        starts: &[0, 1],
        sources: &[extra as u32],
        combine: Combine::Max,
    };
    let failures = [
        gpu.attend(&attention).err(),
        gpu.multiply(&product, &mut vec![0.0; 1 + extra]).err(),
        (gpu.aggregate(&aggregation, &mut values.clone(), &mut [])).err(),
    ];
    failures.map(|failure| failure.map(|error| error.kind))
}

#[test]
fn bad_input_is_refused_and_a_lost_card_keeps_no_workspace() {
    simulate(&[Card::new(0, 1 << 30)], |machine| {
        let (gpu, invalid) = (Gpu::open(0).unwrap().card_only(), Some(ErrorKind::Invalid));
        assert_eq!(failures(&gpu, 3, true), [invalid; 3]);
        assert_eq!(failures(&gpu, MAX_DIMENSIONS + 1, false), [invalid; 3]);
        assert_eq!(failures(&gpu, 3, false), [None; 3]);
        machine.update(|cards| cards[0].lost = true).unwrap();
        for _ in 0..2 {
            assert_eq!(failures(&gpu, 3, false), [Some(ErrorKind::Internal); 3]);
        }
    });
}
