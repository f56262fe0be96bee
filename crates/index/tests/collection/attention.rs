//! Attention over parts, the tail and masks, against sums in f64.

use rand::{SeedableRng, rngs::StdRng};
use sheaf_core::{Metric, PointId, Points, VectorSpec};
use sheaf_index::{Attend, Collection, Halt, Options};
use sheaf_kernels::{attention::Partial, conformance::Data};

use crate::model::{DIMENSIONS, Model, id, shards};

/// Several parts and pieces of the tail, with overwritten and deleted rows in them.
fn changed(metric: Metric, max_part_rows: u64, points: u64) -> Model {
    let mut model = Model::new(metric, max_part_rows);
    model.upsert(0..points);
    model.fold_all();
    model.upsert((0..points).step_by(7));
    model.delete(points - 20..points);
    model.upsert((0..points - 20).step_by(max_part_rows as usize / 10));
    let stats = model.collection.stats();
    assert!(stats.parts > 1 && stats.tail_rows > 0 && stats.masked_rows > 0);
    model
}

fn queries(count: usize) -> Vec<f32> {
    Data::Ordinary.vectors(&mut StdRng::seed_from_u64(5), count, DIMENSIONS)
}

fn plain(queries: &[f32]) -> Attend<'_> {
    Attend {
        queries,
        heads: 1,
        scale: 0.5,
        values: None,
    }
}

/// Checks query `at` of `got`, which should be over `ids`.
fn check(got: &Partial, at: usize, how: &Attend<'_>, [keys, values]: [&Model; 2], ids: &[PointId]) {
    let (query, width) = (&how.queries[at * DIMENSIONS..], DIMENSIONS / how.heads);
    let output = Vec::from_iter(got.output(at));
    for (head, log_sum_exp) in got.log_sum_exp(at).enumerate() {
        let columns = || head * width..(head + 1) * width;
        let logits = Vec::from_iter(ids.iter().map(|id| {
            let key = &keys.points[id].0;
            let terms = columns().map(|at| f64::from(query[at]) * f64::from(key[at]));
            f64::from(how.scale) * terms.sum::<f64>()
        }));
        let largest = logits.iter().copied().fold(f64::MIN, f64::max);
        let weights = Vec::from_iter(logits.iter().map(|logit| (logit - largest).exp()));
        let total: f64 = weights.iter().sum();
        assert!((log_sum_exp - largest - total.ln()).abs() < 1e-5);
        for column in columns() {
            let terms = ids.iter().zip(&weights);
            let terms = terms.map(|(id, weight)| weight * f64::from(values.points[id].0[column]));
            assert!((f64::from(output[column]) - terms.sum::<f64>() / total).abs() < 1e-5);
        }
    }
}

#[test]
fn every_live_point_counts_once_with_its_own_value_or_that_of_another_collection() {
    let (keys, values) = (
        changed(Metric::Cosine, 100, 300),
        changed(Metric::Dot, 70, 400),
    );
    let (queries, ids) = (queries(11), Vec::from_iter(keys.points.keys().copied()));
    for (heads, scale) in [(1, 3.0), (DIMENSIONS, -2.0), (1, 1e6)] {
        for (values, source) in [(None, &keys), (Some(&*values.collection), &values)] {
            let how = Attend {
                heads,
                scale,
                values,
                ..plain(&queries)
            };
            let whole = keys.collection.attend(&how).unwrap();
            let of_shards = |wanted| keys.collection.only(&shards(wanted)).attend(&how).unwrap();
            let mut merged = of_shards(0..0);
            [0..1, 1..4]
                .into_iter()
                .for_each(|it| merged.merge(&of_shards(it)));
            let chosen =
                Vec::from_iter((0..11).map(|at| [&ids[at..3 * at + 1], &[id(999)]].concat()));
            let (among, found) = keys.collection.attend_among(&how, &chosen).unwrap();
            assert_eq!(found, 121);
            for at in 0..11 {
                check(&whole, at, &how, [&keys, source], &ids);
                check(&merged, at, &how, [&keys, source], &ids);
                check(&among, at, &how, [&keys, source], &ids[at..3 * at + 1]);
            }
        }
    }
}

#[test]
fn blocks_and_steps_leave_out_no_query_and_no_point() {
    let mut model = Model::new(Metric::Dot, 100_000);
    model.upsert(0..70_000);
    let (queries, ids) = (queries(1_030), Vec::from_iter(model.points.keys().copied()));
    let how = plain(&queries);
    // One thread has the smallest steps.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    let got = pool.install(|| model.collection.attend(&how)).unwrap();
    for at in [0, 1_029] {
        check(&got, at, &how, [&model, &model], &ids);
    }
}

#[test]
fn a_long_key_is_noticed_among_few_rows_and_among_all() {
    let mut model = Model::new(Metric::Dot, 1_000);
    let (spec, mut points) = (model.collection.spec(), Points::default());
    for number in 0..100 {
        let mut vector = [number as f32 / 50.0; DIMENSIONS];
        vector[0] = if number < 97 { 0.0 } else { 1e7 };
        points.push(&spec, id(number), &vector, "".into()).unwrap();
    }
    model.collection.upsert(&points).unwrap();
    model.expect(&points);
    let (queries, all) = (
        [1.0; DIMENSIONS],
        Vec::from_iter(model.points.keys().copied()),
    );
    for ids in [
        &[id(0), id(1)][..],
        &[id(97), id(98)],
        &all,
        &[id(97), id(98)],
    ] {
        let got = model
            .collection
            .among(ids)
            .attend(&plain(&queries))
            .unwrap();
        let total = ids.iter().map(|id| &model.points[id].0);
        let logits = total.map(|key| 0.5 * key.iter().copied().map(f64::from).sum::<f64>());
        let logits = Vec::from_iter(logits);
        let largest = logits.iter().copied().fold(0.0, f64::max);
        let weight: f64 = logits.iter().map(|logit| (logit - largest).exp()).sum();
        let log_sum_exp = got.log_sum_exp(0).next().unwrap();
        assert!((log_sum_exp - largest - weight.ln()).abs() < 1e-5);
    }
}

#[test]
fn a_missing_value_a_wrong_shape_and_a_halt_are_errors() {
    let (keys, mut values) = (
        changed(Metric::Dot, 100, 300),
        changed(Metric::Dot, 70, 400),
    );
    values.delete([123]);
    let queries = queries(1);
    let refusal = |how: Attend<'_>| {
        let error = keys.collection.attend(&how).unwrap_err();
        let among = keys.collection.attend_among(&how, &[vec![id(123)]]);
        assert_eq!(among.unwrap_err(), error);
        error.message
    };
    let (how, values) = (plain(&queries), Some(&*values.collection));
    assert!(refusal(Attend { values, ..how }).starts_with("point 123 has no value"));
    let others = keys.collection.among(&[id(122), id(124)]);
    assert!(others.attend(&Attend { values, ..how }).is_ok());
    assert!(refusal(plain(&queries[1..])).contains("expected dim: 19, got 18"));
    assert!(refusal(plain(&[f32::NAN; DIMENSIONS])).contains("not a finite"));
    assert!(refusal(Attend { heads: 2, ..how }).ends_with("19 dimensions of the keys"));

    let options = Options {
        cache_dir: keys.folder.path().into(),
        max_part_bytes: 1 << 20,
    };
    let spec = VectorSpec::new(3, Metric::Dot).unwrap();
    let narrow = Collection::new(spec, keys.device.clone(), options).unwrap();
    let (heads, values) = (DIMENSIONS, Some(&narrow));
    assert!(
        refusal(Attend {
            heads,
            values,
            ..how
        })
        .ends_with("3 dimensions of the values")
    );

    let halt = Halt::default();
    halt.raise();
    let mut inside = None;
    let _ = keys
        .collection
        .until(&halt, |keys| Ok(inside.insert(keys.attend(&how)).is_ok()));
    assert_eq!(inside.unwrap().unwrap_err().message, "the read was halted");
}
