//! Attention on one worker, on a ring and past a dead worker, against sums in f64.

use std::time::Duration;

use futures::future::select_all;
use sheaf_api::Backend;
use sheaf_core::*;
use tokio::time::{sleep, timeout};

use super::model::*;
use crate::{cluster::*, network::Link};

const KEYS: &str = "Euclid";
const VALUES: &str = "values";

fn value(id: u64) -> Vec<f32> {
    Vec::from_iter((2..8).map(|base| (id % base) as f32 / 8.0))
}

async fn create_values(index: &dyn Backend, ids: impl Iterator<Item = u64>) {
    let (spec, mut points) = (VectorSpec::new(6, Metric::Dot).unwrap(), Points::default());
    for id in ids {
        (points.push(&spec, PointId::Integer(id), &value(id), "".into())).unwrap();
    }
    let created = index.create_collection(VALUES, spec, Schema::default());
    created.await.unwrap();
    index.upsert(VALUES, points).await.unwrap();
}

fn two_queries() -> Attention {
    Attention::of(vec![vec![0.5, -1.0, 0.25, 2.0], vec![-0.3, 0.1, 0.9, 0.0]])
}

/// Checks `got` against the definition, over the `rows` that pass the filter.
fn check(got: &Attended, asked: &Attention, rows: &[Row]) {
    assert_eq!(got.outputs.len(), asked.queries.len());
    let width = 4 / asked.heads;
    let scale = asked.scale.map_or(1.0 / (width as f64).sqrt(), f64::from);
    for (at, query) in asked.queries.iter().enumerate() {
        let mut rows = rows.to_vec();
        let distance = |row: &Row| sheaf_kernels::distance(Metric::Euclid, query, &row.vector);
        rows.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        rows.truncate(asked.top.unwrap_or(usize::MAX));
        let values = Vec::from_iter(rows.iter().map(|row| match asked.values {
            Some(_) => value(row.id),
            None => row.vector.clone(),
        }));
        let (mut output, mut log_sum_exp) = (Vec::new(), Vec::new());
        for head in 0..asked.heads {
            let logits = Vec::from_iter(rows.iter().map(|row| {
                let pairs = query.iter().zip(&row.vector).skip(head * width).take(width);
                scale
                    * pairs
                        .map(|(&q, &k)| f64::from(q) * f64::from(k))
                        .sum::<f64>()
            }));
            let largest = logits.iter().copied().fold(f64::MIN, f64::max);
            let weights = Vec::from_iter(logits.iter().map(|logit| (logit - largest).exp()));
            let (total, width) = (weights.iter().sum::<f64>(), values[0].len() / asked.heads);
            log_sum_exp.push(largest + total.ln());
            output.extend((head * width..(head + 1) * width).map(|column| {
                let terms = weights.iter().zip(&values);
                terms.map(|(w, v)| w * f64::from(v[column])).sum::<f64>() / total
            }));
        }
        let ours = got.outputs[at].iter().map(|&it| f64::from(it));
        let ours = Vec::from_iter(ours.chain(got.log_sum_exp[at].iter().copied()));
        let expected = [output, log_sum_exp].concat();
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-5 + 1e-14 * b.abs();
        let agree = ours.len() == expected.len() && ours.iter().zip(&expected).all(is_near);
        assert!(agree, "{asked:?} gives {ours:?}, not {expected:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_asker_gives_what_the_definition_does() {
    let indexes = Indexes::new(&[Metric::Euclid]).await;
    let mut selections = filters(&indexes.rows);
    // All workers but one have no row of this.
    let one = Filter::from(Condition::HasId(ids([7]).into_iter().collect()));
    selections.push((one, vec![indexes.rows[7].clone()]));
    for index in &indexes.askers {
        if index.collection(VALUES).await.is_err() {
            create_values(&**index, 0..500).await;
        }
        for (filter, rows) in &selections {
            for (heads, scale, values, top) in [
                (1, None, None, None),
                (2, None, Some(VALUES), None),
                (4, Some(-300.0), None, None),
                (1, Some(1e38), Some(VALUES), None),
                (2, Some(3.0), Some(VALUES), Some(5)),
                (1, None, None, Some(1_000)),
            ] {
                let asked = Attention {
                    heads,
                    scale,
                    values: values.map(String::from),
                    filter: filter.clone(),
                    top,
                    ..two_queries()
                };
                let got = index.attend(KEYS, asked.clone()).await;
                if rows.is_empty() {
                    let why = "there is nothing to attend to: no point passes the filter";
                    assert_eq!(got, Err(Error::invalid(why)));
                } else {
                    check(&got.unwrap(), &asked, rows);
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_named_and_cost_no_retry() {
    let cluster = Cluster::new().with_workers(3).await;
    let index = cluster.via(0);
    let refuses = async |change: &dyn Fn(&mut Attention), kind, cause: &str| {
        let mut asked = two_queries();
        change(&mut asked);
        let error = index.attend(DOCS, asked).await.unwrap_err();
        assert!(
            error.kind == kind && error.message.contains(cause),
            "{error:?}"
        );
    };
    let invalid = async |change: &dyn Fn(&mut Attention), cause: &str| {
        refuses(change, ErrorKind::Invalid, cause).await;
    };
    invalid(&|_| {}, "the collection is empty").await;
    invalid(&|it| it.top = Some(3), "the collection is empty").await;
    index.upsert(DOCS, points(0..60, 0)).await.unwrap();
    let with_values = |it: &mut Attention| it.values = Some(VALUES.into());
    refuses(&with_values, ErrorKind::NotFound, VALUES).await;
    let lacking = id_on(2, 3);
    create_values(&*index, (0..60).filter(|&id| id != lacking)).await;
    let cause = format!("point {lacking} has no value");
    invalid(&with_values, &cause).await;
    invalid(
        &|it| (it.values, it.top) = (Some(VALUES.into()), Some(60)),
        &cause,
    )
    .await;
    invalid(&|it| it.heads = 0, "0 heads do not divide").await;
    invalid(
        &|it| it.heads = 3,
        "3 heads do not divide the 4 dimensions of the keys",
    )
    .await;
    invalid(
        &|it| (it.values, it.heads) = (Some(VALUES.into()), 4),
        "6 dimensions of the values",
    )
    .await;
    invalid(&|it| it.queries.clear(), "`queries` is empty").await;
    invalid(
        &|it| it.queries[1].push(0.0),
        "query 1: Vector dimension error",
    )
    .await;
    invalid(
        &|it| it.queries[0][2] = f32::NAN,
        "query 0: coordinate 2 is NaN",
    )
    .await;
    invalid(&|it| it.scale = Some(f32::INFINITY), "`scale` is inf").await;
    invalid(&|it| it.top = Some(0), "`top` must be at least 1").await;
    invalid(&|it| it.top = Some(usize::MAX), "the limit is 10000").await;
    let many = |count| vec![vec![0.0; 4]; count];
    invalid(&|it| it.queries = many(10_001), "the limit is 10000").await;
    invalid(
        &|it| (it.queries, it.top) = (many(101), Some(10_000)),
        "the limit is 1000000",
    )
    .await;
    let wide = VectorSpec::new(65_536, Metric::Dot).unwrap();
    index
        .create_collection("wide", wide, Schema::default())
        .await
        .unwrap();
    invalid(
        &|it| (it.queries, it.values) = (many(65), Some("wide".into())),
        "is 4194304",
    )
    .await;
    assert_eq!(cluster.metric(0, "sheaf_worker_read_retries_total"), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_worker_of_an_older_release_is_named_or_stood_in_for() {
    for (rings, is_answered) in [(&[&[0, 1][..]][..], false), (&[&[0, 1], &[2]], true)] {
        let cluster = Cluster::new().with_rings(rings).await;
        let (index, rows) = (cluster.via(0), rows(3));
        index.upsert(DOCS, points_of(&rows)).await.unwrap();
        cluster.set_link(1, Link::LacksAttention);
        let got = index.attend(DOCS, two_queries()).await;
        if is_answered {
            check(&got.unwrap(), &two_queries(), &rows);
            // It is not shunned for that, so the next read goes to its ring again.
            index.attend(DOCS, two_queries()).await.unwrap();
            assert_eq!(cluster.metric(0, "sheaf_worker_read_retries_total"), 2.0);
        } else {
            let why =
                "worker w1: it is of an older release, which lacks attention; finish the upgrade";
            assert_eq!(got, Err(Error::unavailable(why)));
        }
        assert_eq!(cluster.all_points(0).await.len(), rows.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_nearest_point_that_goes_after_the_search_leaves_its_place_to_the_next() {
    let cluster = Cluster::new().with_workers(2).await;
    let (index, mut rows) = (cluster.via(0), rows(3));
    index.upsert(DOCS, points_of(&rows)).await.unwrap();
    let gone = rows.remove(id_on(1, 2) as usize);
    let asked = Attention {
        top: Some(3),
        ..Attention::of(vec![gone.vector.clone()])
    };
    cluster.set_link(1, Link::LateAttention);
    let delete = async {
        sleep(Duration::from_secs(2)).await;
        index.delete(DOCS, vec![gone.id()]).await.unwrap();
    };
    let (got, ()) = tokio::join!(index.attend(DOCS, asked.clone()), delete);
    check(&got.unwrap(), &asked, &rows);
    let attended = |worker| cluster.metric(worker, "sheaf_worker_attended_points_total");
    assert_eq!(attended(0) + attended(1), 2.0 + 3.0);
}

/// Many queries, one after the other, end before the first of `count` attentions, which are then dropped.
async fn queries_overtake(index: &dyn Backend, keys: &str, long: &Attention, count: usize) {
    let attentions = select_all((0..count).map(|_| Box::pin(index.attend(keys, long.clone()))));
    let queries = async {
        sleep(Duration::from_millis(300)).await;
        for _ in 0..20 {
            let found = index.query(DOCS, vec![near([0.0; 4], 1)]).await;
            assert_eq!(ids_of(&found.unwrap()[0]), ids([0]));
        }
    };
    tokio::select! {
        (first, ..) = attentions => panic!("an attention ended first: {:?}", first.map(drop)),
        () = queries => {}
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_heads_in_f64_hold_no_query_up() {
    const HEADS: usize = 8_192;
    let cluster = Cluster::new().with_workers(1).await;
    let (index, spec) = (cluster.via(0), VectorSpec::new(HEADS, Metric::Dot).unwrap());
    let (mut small, mut wide) = (Points::default(), Points::default());
    for id in (0..1_024).map(PointId::Integer) {
        wide.push(&spec, id, &[1e3; HEADS], "".into()).unwrap();
    }
    (small.push(&SPEC, PointId::Integer(0), &[1.0; 4], "".into())).unwrap();
    let created = index.create_collection("wide", spec, Schema::default());
    created.await.unwrap();
    index.upsert("wide", wide).await.unwrap();
    index.upsert(DOCS, small).await.unwrap();
    let long = Attention {
        heads: HEADS,
        ..Attention::of(vec![vec![1.0; HEADS]; 128])
    };
    queries_overtake(&*index, "wide", &long, 4).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn long_attentions_hold_no_query_up_and_end_when_their_clients_go() {
    let cluster = Cluster::new().with_workers(1).await;
    let (index, mut rows) = (cluster.via(0), Points::default());
    for id in 0..100_000 {
        let (vector, id) = ([1e3 + id as f32 / 1e4; 4], PointId::Integer(id));
        rows.push(&SPEC, id, &vector, "".into()).unwrap();
    }
    index.upsert(DOCS, rows).await.unwrap();
    // Logits that are large and close together take longest: here, minutes.
    let long = Attention {
        heads: 4,
        ..Attention::of(vec![vec![1.0; 4]; 10_000])
    };
    queries_overtake(&*index, DOCS, &long, 12).await;
    let short = timeout(Duration::from_secs(40), index.attend(DOCS, two_queries()));
    assert_eq!(short.await.unwrap().unwrap().outputs.len(), 2);
    let attended = cluster.metric(0, "sheaf_worker_attended_points_total");
    assert_eq!(attended, 2e5, "those that had begun were not halted");
}
