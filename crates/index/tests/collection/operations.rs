use std::sync::{Arc, atomic::Ordering::SeqCst};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sheaf_core::{ErrorKind, Include, Metric};
use sheaf_index::Stats;
use sheaf_kernels::conformance::Data;

use crate::model::{DIMENSIONS, Model, id, rows, shards};

#[test]
fn random_operations_leave_it_equal_to_brute_force() {
    let rounds = if std::env::var_os("SHEAF_TEST_FULL").is_some() {
        10
    } else {
        1
    };
    // Four metrics and thirteen kinds of data meet in every pair.
    for seed in 0..rounds * Metric::ALL.len() * Data::ALL.len() {
        let mut model = Model::new(Metric::ALL[seed % 4], [30, 300, 10_000][seed % 3]);
        model.data = Data::ALL[seed % Data::ALL.len()];
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        for _ in 0..80 {
            let count = [0, 1, 1, 5, 40, 300][rng.random_range(0..6)];
            let numbers: Vec<u64> = (0..count).map(|_| rng.random_range(0..1_000)).collect();
            match rng.random_range(0..28) {
                0..9 => model.upsert(numbers),
                9..13 => model.delete(numbers),
                13 => *model.device.limit_bytes.lock() = rng.random_bool(0.5).then_some(10_000),
                14 => model.break_disk(rng.random()),
                15..18 => {
                    model.break_disk(false);
                    model.load(numbers);
                }
                18 => {
                    let wanted = shards((0..4).filter(|_| rng.random_bool(0.8)));
                    model.collection = Arc::new(model.collection.only(&wanted));
                    model
                        .points
                        .retain(|id, _| wanted.wanted.contains(&id.shard(4)));
                }
                19 => {
                    let cut = rng.random_range(0..=4);
                    let [low, high] = [0..cut, cut..4].map(|s| model.collection.only(&shards(s)));
                    // One half may go its own way for a while, with or without success.
                    let _ = rng.random_bool(0.5).then(|| high.fold());
                    model.collection = Arc::new(low.joined(&high));
                }
                _ => {
                    if let Err(error) = model.collection.fold() {
                        let broken = model.folder.path().is_file();
                        assert!(broken || error.kind == ErrorKind::Full, "{error}");
                    }
                }
            }
            if rng.random_bool(0.3) {
                model.check();
            }
        }
        *model.device.limit_bytes.lock() = None;
        model.break_disk(false);
        model.fold_all();
        model.check();
        let stats = model.collection.stats();
        assert!(
            (stats.tail_rows, stats.unsaved_bytes) == (0, 0)
                && stats.masked_rows * 7 <= stats.live_rows,
            "{stats:?}"
        );
    }
}

#[test]
fn small_writes_that_are_each_folded_leave_few_parts_at_a_logarithmic_cost() {
    let mut model = Model::new(Metric::Dot, 1 << 20);
    let (writes, rows) = (400, 200);
    for write in 0..writes {
        model.upsert(write * rows..(write + 1) * rows);
        model.fold_all();
        assert!(model.collection.stats().parts <= 8);
    }
    assert!(model.device.encoded_rows.load(SeqCst) <= 10 * writes * rows);
    model.check();
}

#[test]
fn small_writes_that_are_never_folded_stay_right() {
    let mut model = Model::new(Metric::Euclid, 1 << 20);
    for write in 0..500 {
        model.upsert([write % 400]);
    }
    model.check();
    let stats = model.collection.stats();
    // Overwritten rows went when the pieces of the tail were merged.
    assert!(
        stats.tail_rows == 400 && stats.masked_rows <= 16,
        "{stats:?}"
    );
}

#[test]
fn a_large_write_is_cut_into_parts_of_the_allowed_size() {
    let mut model = Model::new(Metric::Cosine, 100);
    model.upsert(0..1_000);
    model.fold_all();
    assert_eq!(model.collection.stats().parts, 10);
    model.check();
}

#[test]
fn a_load_gives_the_same_bits_as_an_upsert() {
    for data in Data::ALL {
        let [mut upserted, loaded] = [1_000, 70].map(|rows| Model::new(Metric::Cosine, rows));
        upserted.data = data;
        let points = upserted.batch((0..200).rev());
        upserted.collection.upsert(&points).unwrap();
        loaded.collection.load(&rows(&points)).unwrap();
        let bits = |model: &Model| {
            let include = Include {
                vector: true,
                payload: false,
            };
            let found = model.collection.get(points.ids(), include).into_iter();
            let values = found.flat_map(|point| point.vector.unwrap());
            values.map(f32::to_bits).collect::<Vec<u32>>()
        };
        assert_eq!(bits(&loaded).len(), 200 * DIMENSIONS);
        assert_eq!(bits(&loaded), bits(&upserted));
    }
}

#[test]
fn a_load_with_a_repeated_id_or_a_short_vector_is_refused_whole() {
    let mut model = Model::new(Metric::Dot, 2);
    let repeated = rows(&model.batch([7, 1, 2, 7]));
    let mut short = rows(&model.batch([0, 1, 2, 3]));
    short[3].1.truncate(5);
    let refusal = |rows: &[_]| model.collection.load(rows).unwrap_err().message;
    assert_eq!(
        refusal(&repeated),
        format!("point {} is loaded twice", id(7))
    );
    assert_eq!(refusal(&short), "the vector of point 3 has 5 bytes, not 76");
    assert!(model.collection.is_empty());
}

#[test]
fn a_long_batch_of_queries_is_answered_in_order() {
    let mut model = Model::new(Metric::Cosine, 1_000);
    model.upsert(0..40);
    model.fold_all();
    model.upsert(35..45);
    let queries = Data::Ordinary.vectors(&mut model.rng, 2_100, DIMENSIONS);
    let expected = queries
        .chunks(DIMENSIONS)
        .map(|query| model.nearest(query, 2));
    assert!(expected.eq(model.collection.search(&queries, 2).unwrap()));
}

#[test]
fn deleting_everything_frees_everything() {
    let mut model = Model::new(Metric::Manhattan, 300);
    model.upsert(0..500);
    model.fold_all();
    model.upsert(400..600);
    model.delete(0..600);
    assert_eq!(model.collection.stats(), Stats::default());
    assert!(model.collection.is_empty());
    model.check();
}

#[cfg(target_os = "linux")]
#[test]
fn a_thousand_collections_hold_no_descriptor_and_leave_no_file() {
    use sheaf_index::{Collection, Options};

    let mut model = Model::new(Metric::Dot, 100);
    let (points, folder) = (model.batch(0..3), model.folder.path());
    let fill = |_| {
        let options = Options {
            cache_dir: folder.into(),
            max_part_bytes: 1 << 20,
        };
        let collection =
            Collection::new(model.collection.spec(), model.device.clone(), options).unwrap();
        collection.upsert(&points).unwrap();
        collection
    };
    let collections: Vec<Collection> = (0..1_000).map(fill).collect();

    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let mut targets = descriptors.filter_map(|entry| entry.path().read_link().ok());
    assert!(!targets.any(|target| target.starts_with(folder)));
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 0);
    assert!(collections.iter().all(|collection| collection.len() == 3));
}
