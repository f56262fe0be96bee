use std::sync::atomic::Ordering::SeqCst;

use sheaf_core::{ErrorKind, Metric, Payload, Points, VectorSpec};
use sheaf_kernels::Device;

use crate::model::{DIMENSIONS, Model, id, rows};

#[test]
fn rows_stay_searchable_on_a_full_device_and_get_codes_once_there_is_room() {
    let mut model = Model::new(Metric::Euclid, 10_000);
    *model.device.limit_bytes.lock() = Some(0);
    for write in 0..3 {
        model.upsert(write * 100..write * 100 + 150);
        assert_eq!(model.collection.fold().unwrap_err().kind, ErrorKind::Full);
        model.check();
    }
    assert_eq!(model.collection.stats().tail_rows, 350);

    *model.device.limit_bytes.lock() = None;
    model.fold_all();
    assert_eq!(model.collection.stats().tail_rows, 0);
    model.check();
}

#[test]
fn masked_rows_give_up_their_memory_even_with_no_room_for_a_rewrite() {
    let mut model = Model::new(Metric::Dot, 10_000);
    model.upsert(0..1_000);
    model.fold_all();
    let full_bytes = model.device.held_bytes();
    *model.device.limit_bytes.lock() = Some(full_bytes);
    model.delete(0..500);

    assert_eq!(model.collection.fold().unwrap_err().kind, ErrorKind::Full);
    model.check();
    model.fold_all();
    let stats = model.collection.stats();
    assert_eq!((stats.tail_rows, stats.masked_rows), (0, 0));
    assert!(stats.code_bytes < full_bytes * 6 / 10);
}

#[test]
fn small_parts_keep_their_codes_when_there_is_no_room_to_merge_them() {
    let mut model = Model::new(Metric::Dot, 10_000);
    for write in 0..2 {
        model.upsert(write * 100..(write + 1) * 100);
        assert!(model.collection.fold().unwrap());
    }
    *model.device.limit_bytes.lock() = Some(model.device.held_bytes());
    assert_eq!(model.collection.fold().unwrap_err().kind, ErrorKind::Full);
    let stats = model.collection.stats();
    assert_eq!((stats.parts, stats.tail_rows), (2, 0));
}

#[test]
fn a_failed_scan_is_an_error_and_never_a_partial_answer() {
    let mut model = Model::new(Metric::Cosine, 10_000);
    model.upsert(0..100);
    model.fold_all();
    model.upsert(100..200);
    model.device.scans_fail.store(true, SeqCst);
    let error = model.collection.search(&[1.0; DIMENSIONS], 5).unwrap_err();
    assert_eq!(error.message, "the device is lost");
}

#[test]
fn a_failing_disk_fails_loads_and_folds_and_loses_nothing() {
    let mut model = Model::new(Metric::Euclid, 10_000);
    model.upsert(0..100);
    model.upsert(100..200);
    model.break_disk(true);

    let refused = rows(&model.batch(200..250));
    for error in [
        model.collection.load(&refused).unwrap_err(),
        model.collection.fold().unwrap_err(),
    ] {
        assert!(
            error.message.contains("cannot write to the cache"),
            "{error}"
        );
    }
    model.delete(0..10);
    model.check();

    // A folder that is merely missing is made again.
    model.break_disk(false);
    model.fold_all();
    model.check();
}

#[test]
fn writes_that_the_disk_refuses_wait_in_ram_until_a_fold_saves_them() {
    for writes in [1, 100] {
        let mut model = Model::new(Metric::Cosine, 10_000);
        model.upsert(0..500);
        model.fold_all();
        let disk_bytes = model.collection.stats().disk_bytes;
        model.break_disk(true);
        for write in 0..writes {
            model.upsert(490 + write * 5..500 + write * 5);
        }
        model.delete([0, 495]);
        assert!(model.collection.fold().is_err());
        model.check();
        let stats = model.collection.stats();
        assert!(stats.unsaved_bytes > 0 && stats.disk_bytes == disk_bytes);

        model.break_disk(false);
        model.fold_all();
        model.check();
        let stats = model.collection.stats();
        assert_eq!((stats.unsaved_bytes, stats.tail_rows), (0, 0));
    }
}

#[test]
fn deleted_rows_give_up_their_space_on_a_disk_with_no_room_for_a_rewrite() {
    let mut model = Model::new(Metric::Dot, 10_000);
    model.upsert(0..1_000);
    model.fold_all();
    model.break_disk(true);
    model.upsert([1_000]);
    model.delete(0..500);
    assert!(model.collection.fold().unwrap());
    assert_eq!(model.collection.stats().disk_bytes, 0);
    model.check();
}

#[test]
fn vectors_of_the_wrong_shape_are_refused() {
    let model = Model::new(Metric::Euclid, 100);
    let mut points = Points::default();
    let other = VectorSpec::new(2, Metric::Euclid).unwrap();
    points
        .push(&other, id(1), &[1.0, 2.0], Payload::new())
        .unwrap();
    assert!(
        model
            .collection
            .upsert(&points)
            .unwrap_err()
            .message
            .contains("got 2")
    );
    assert!(model.collection.is_empty());

    let refused = |queries: &[f32]| model.collection.search(queries, 1).unwrap_err().message;
    assert!(refused(&[0.0; DIMENSIONS + 3]).contains("got 3"));
    assert!(refused(&[f32::NAN; DIMENSIONS]).contains("NaN"));
}
