use sheaf_core::{Metric, merge_top_k};
use sheaf_kernels::Device;

use crate::model::Model;

#[test]
fn frozen_points_outlast_writes_and_folds_and_keep_no_codes_on_the_device() {
    let mut model = Model::new(Metric::Euclid, 10_000);
    model.upsert(0..600);
    model.fold_all();
    model.upsert(550..800);
    model.delete([3, 700]);
    let (frozen, points) = (model.collection.frozen(), model.points.clone());
    let query = frozen.vectors(5..6);
    let nearest = model.nearest(&query, 9);
    let check = || {
        assert!(frozen.ids().iter().eq(points.keys()));
        for (&id, (vector, payload)) in &points {
            let row = frozen.row_of(id).unwrap();
            assert!(frozen.vector(row) == vector && frozen.payload(row) == payload);
        }
        for has_scratch in [false, true] {
            let mut best = Vec::new();
            for piece in 0..frozen.pieces() {
                let found = frozen.search(piece, &query, 9, 1.0, has_scratch);
                merge_top_k(&mut best, found.unwrap().concat(), 9);
            }
            assert_eq!(best, nearest);
        }
    };
    let is_coded = |piece| frozen.toil(piece, 1.0).scratch_bytes == 0;
    check();
    assert!((0..frozen.pieces()).any(is_coded));

    model.upsert(0..900);
    model.fold_all();
    model.delete(0..900);
    assert_eq!(model.device.held_bytes(), 0);
    assert!(!(0..frozen.pieces()).any(is_coded));
    check();
}
