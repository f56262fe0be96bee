//! Tables and codebooks: a code and a table give the dot product that they stand for.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sheaf_kernels::{
    Cpu, Device, Rows,
    conformance::Data,
    lists::{Code, Codebook, Entries, ListQuery, Lists, Probe, Table, WORDS, round_to_bytes},
};

use crate::dot;

/// What a scan makes of one code and a table.
fn product(kind: Code, code: &[u8], table: &Table) -> f64 {
    let mut lists = Lists::new(kind, code.len(), &[1]).unwrap();
    lists.extend(&Entries {
        lists: vec![0],
        rows: vec![0],
        terms: vec![[1.0, 0.0]],
        codes: code.to_vec(),
    });
    let probes = &[Probe { list: 0, term: 0.0 }];
    let held = Cpu::new().hold(lists).unwrap();
    let found = held.scan(&[ListQuery { table, probes }], 1, None).unwrap();
    found[0][0].key.into()
}

fn vector(rng: &mut StdRng, dimensions: usize) -> Vec<f32> {
    Data::Ordinary.vectors(rng, 1, dimensions)
}

fn encode(book: &Codebook, subspaces: usize, vector: &[f32]) -> (Vec<u8>, Vec<f32>) {
    let (mut code, mut decoded) = (vec![0; subspaces / 2], vec![0.0; vector.len()]);
    book.encode(vector, &mut code, &mut decoded);
    (code, decoded)
}

/// The square of the distance of `a` from `b`, in one of so many subspaces.
fn square(a: &[f32], b: &[f32], subspace: usize, subspaces: usize) -> f32 {
    let pairs = a.iter().zip(b).skip(subspace).step_by(subspaces);
    pairs.map(|(a, b)| (a - b) * (a - b)).sum()
}

#[test]
fn bytes_are_the_nearest_steps_and_reach_their_peak_at_any_scale() {
    let rng = &mut StdRng::seed_from_u64(1);
    for size in [1e-15, 1.0, 1e30] {
        let vector = Vec::from_iter(vector(rng, 100).iter().map(|value| value * size));
        let (mut code, mut steps) = ([0; 100], [0.0; 100]);
        let step = round_to_bytes(&vector, &mut code, &mut steps);
        assert_eq!(steps.iter().fold(0.0, |most, it| it.abs().max(most)), 127.0);
        for ((value, steps), byte) in vector.iter().zip(steps).zip(code) {
            assert!((value / step - steps).abs() <= 0.5001);
            assert_eq!(f32::from(byte), steps + 128.0);
        }
    }
}

#[test]
fn zeros_have_a_code_and_tables() {
    let (mut code, mut steps) = ([0; 8], [1.0; 8]);
    assert!(round_to_bytes(&[0.0; 8], &mut code, &mut steps).is_normal());
    assert_eq!((code, steps), ([128; 8], [0.0; 8]));
    let (table, square) = Table::of_bytes(&[0.0; 8]);
    assert_eq!(
        (product(Code::Bytes, &[255; 8], &table), square),
        (0.0, 0.0)
    );
    let table = Table::of_worths(&[[0.0; WORDS]; 8]);
    assert!(product(Code::Nibbles, &[0x5a; 4], &table).abs() < 1e-20);
}

#[test]
fn a_table_of_bytes_is_the_query_rounded_to_63_steps() {
    let (table, square) = Table::of_bytes(&[126.0, -126.0, 2.9, -3.1]);
    assert_eq!(square, 2.0 * 126.0 * 126.0 + 4.0 + 16.0);
    let code = [128 + 127, 128 - 127, 128 + 10, 128 + 1];
    assert_eq!(
        product(Code::Bytes, &code, &table),
        2.0 * 126.0 * 127.0 + 20.0 - 4.0
    );
}

#[test]
fn a_table_of_worths_gives_the_sum_of_the_picked_ones_low_nibble_first() {
    let worths: [[f32; WORDS]; 8] =
        std::array::from_fn(|subspace| std::array::from_fn(|word| (subspace * word) as f32 - 42.0));
    let picked = [1, 2, 3, 4, 0, 15, 9, 15].iter().zip(&worths);
    let sum: f32 = picked.map(|(&word, worths)| worths[word]).sum();
    let table = Table::of_worths(&worths);
    assert_eq!(
        product(Code::Nibbles, &[0x21, 0x43, 0xf0, 0xf9], &table),
        f64::from(sum)
    );
}

#[test]
fn a_code_has_the_nearest_words_and_a_table_their_product_with_the_query() {
    let rng = &mut StdRng::seed_from_u64(2);
    for (dimensions, subspaces) in [(16, 16), (64, 32), (144, 48), (1_024, 512)] {
        let book = Codebook::new(vector(rng, WORDS * dimensions), subspaces);
        let (row, query) = (vector(rng, dimensions), vector(rng, dimensions));
        let (code, decoded) = encode(&book, subspaces, &row);
        for subspace in 0..subspaces {
            let square = |other: &[f32]| square(&row, other, subspace, subspaces);
            let least = book
                .words()
                .chunks(dimensions)
                .map(square)
                .fold(f32::MAX, f32::min);
            assert!((least..=least * 1.0001).contains(&square(&decoded)));
        }
        // Each worth is off by up to half of a step, and those errors are independent.
        let step = (dimensions / subspaces) as f64 / 63.0;
        let error = product(Code::Nibbles, &code, &book.table(&query)) - dot(&query, &decoded);
        assert!(error.abs() < step * (subspaces as f64).sqrt(), "{error}");
    }
}

#[test]
fn a_book_of_signs_codes_a_vector_as_its_signs_at_length_one() {
    let row = vector(&mut StdRng::seed_from_u64(3), 64);
    let (_, decoded) = encode(&Codebook::of_signs(64), 16, &row);
    assert_eq!(
        decoded,
        Vec::from_iter(row.iter().map(|it| it.signum() / 8.0))
    );
}

#[test]
fn training_comes_near_the_best_words_and_copes_with_one_row() {
    let (rng, dimensions) = (&mut StdRng::seed_from_u64(4), 32);
    let values = &Vec::from_iter((0..1_000 * dimensions).map(|_| rng.random_range(0.0..4.0)));
    let sample = Rows { values, dimensions };
    let book = Codebook::train(sample, 16);
    let squares = sample
        .iter()
        .map(|row| square(row, &encode(&book, 16, row).1, 0, 1));
    // A grid of 4 by 4 words leaves 1/12 in each dimension, and 16 random words twice as much.
    let mean = squares.sum::<f32>() / values.len() as f32;
    assert!(mean < 1.15 / 12.0, "{mean}");

    let values = sample.row(0);
    let book = Codebook::train(Rows { values, dimensions }, 16);
    assert_eq!(book.words(), values.repeat(WORDS));
}

#[test]
fn subspaces_are_a_multiple_of_16_that_divides_the_dimensions_and_fits_a_code() {
    assert!(Codebook::can_have(96, 48) && Codebook::can_have(512, 512));
    for (dimensions, subspaces) in [(96, 0), (96, 24), (96, 64), (16, 32), (528, 528)] {
        assert!(!Codebook::can_have(dimensions, subspaces));
    }
}
