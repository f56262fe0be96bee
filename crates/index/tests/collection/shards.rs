use std::sync::{Arc, atomic::Ordering::SeqCst};

use sheaf_core::Metric;
use sheaf_kernels::Device;

use crate::model::{Model, shards};

/// A part and a piece of the tail, both with masked rows.
fn filled() -> Model {
    let mut model = Model::new(Metric::Euclid, 10_000);
    model.upsert(0..600);
    model.fold_all();
    model.upsert(550..800);
    model.delete([3, 700]);
    model
}

#[test]
fn some_shards_are_shown_without_a_copy_and_follow_deletes_when_asked_for_again() {
    let mut model = filled();
    let whole = model.collection.clone();
    model.points.retain(|id, _| id.shard(4) % 2 == 1);
    for deleted in [0..0, 10..50] {
        model.collection = whole.clone();
        model.delete(deleted);
        model.collection = Arc::new(whole.only(&shards([1, 3])));
        model.check();
    }
    assert_eq!(model.device.encoded_rows.load(SeqCst), 600);
    assert_eq!(whole.len(), 758);
    assert!(whole.only(&shards([])).is_empty());
}

#[test]
fn changes_to_a_derived_collection_do_not_reach_its_source() {
    let mut model = filled();
    let points = model.batch(0..1_000);
    let none = model.collection.only(&shards([]));
    for derived in [
        model.collection.only(&shards(0..4)),
        model.collection.joined(&none),
    ] {
        derived.delete(&points.ids()[..300]);
        derived.upsert(&points).unwrap();
        while derived.fold().unwrap() {}
        assert_eq!(derived.len(), 1_000);
    }
    model.check();
}

#[test]
fn shards_that_are_dropped_for_good_give_their_memory_back() {
    let mut model = filled();
    model.fold_all();
    let held_bytes = model.device.held_bytes();
    model.collection = Arc::new(model.collection.only(&shards([2])));
    model.points.retain(|id, _| id.shard(4) == 2);
    model.fold_all();
    model.check();
    assert!(model.device.held_bytes() < held_bytes / 3);
}

#[test]
fn halves_of_one_collection_join_into_the_parts_that_it_had() {
    let mut model = filled();
    let stats = model.collection.stats();
    let [low, high] = [0..2, 2..4].map(|half| model.collection.only(&shards(half)));
    model.collection = Arc::new(low.joined(&high));
    assert_eq!(model.collection.stats(), stats);
    model.check();
}
