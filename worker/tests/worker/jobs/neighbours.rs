//! Neighbour graphs against their definition in f64.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::{ivf, network::Link};

const NAME: &str = "points";

type Rows = BTreeMap<PointId, Vec<f32>>;

/// Small whole coordinates, so that ties and duplicates abound and f32 is exact. Ids are of all kinds.
fn lattice(count: u64, seed: u64) -> Rows {
    let dice = &mut StdRng::seed_from_u64(seed);
    let id = |n: u64| match n % 5 {
        0 => PointId::Uuid(uuid::Uuid::from_u128(n.into())),
        1 => PointId::Integer(u64::MAX - n),
        _ => PointId::Integer(n),
    };
    let mut vector = || [-2..3, -1..2, -2..3, 1..3].map(|range| dice.random_range::<i8, _>(range));
    (0..count)
        .map(|n| (id(n), vector().map(f32::from).into()))
        .collect()
}

fn distance(metric: Metric, a: &[f32], b: &[f32]) -> f64 {
    let sum = |a: &[f32], b: &[f32], term: fn(f64, f64) -> f64| -> f64 {
        let pairs = a.iter().zip(b);
        pairs.map(|(&a, &b)| term(a.into(), b.into())).sum()
    };
    let dot = |a, b| sum(a, b, |a, b| a * b);
    match metric {
        Metric::Cosine => 0.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        Metric::Dot => 0.0 - dot(a, b),
        Metric::Euclid => sum(a, b, |a, b| (a - b) * (a - b)).sqrt(),
        Metric::Manhattan => sum(a, b, |a, b| (a - b).abs()),
    }
}

/// Every other point, nearest to `target` first and then by id.
fn ranked(metric: Metric, rows: &Rows, target: PointId) -> Vec<(f64, PointId)> {
    let others = rows.iter().filter(|(id, _)| **id != target);
    let mut all =
        Vec::from_iter(others.map(|(&id, it)| (distance(metric, &rows[&target], it), id)));
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all
}

/// Whether `edges` are the graph of `rows`, going by every `step`th point.
fn is_graph(metric: Metric, rows: &Rows, k: usize, edges: &[Edge], step: usize) -> bool {
    let k = k.min(rows.len() - 1);
    let is_right = |(&target, edges): (&PointId, &[Edge])| {
        let sources = BTreeSet::from_iter(edges.iter().map(|edge| edge.source));
        let mut pairs = edges.iter().zip(ranked(metric, rows, target));
        let fits = pairs.all(|(edge, (best, id))| {
            let own = distance(metric, &rows[&target], &rows[&edge.source]);
            // Only rounding tells equal cosines apart.
            (edge.source == id || metric == Metric::Cosine && (own - best).abs() < 1e-6)
                && (f64::from(metric.score(edge.score)) - own).abs() < 1e-6 * (1.0 + own.abs())
                && edge.target == target
        });
        fits && sources.len() == k && !sources.contains(&target)
    };
    edges.len() == k * rows.len() && rows.keys().zip(edges.chunks(k)).step_by(step).all(is_right)
}

impl Cluster {
    async fn create_lattice(&self, name: &str, metric: Metric) {
        let spec = VectorSpec { metric, ..SPEC };
        let index = self.via(0);
        (index.create_collection(name, spec, Schema::default()).await).unwrap();
    }

    async fn write_lattice(&self, name: &str, rows: &Rows) {
        let mut points = Points::default();
        for (&id, vector) in rows {
            points.push(&SPEC, id, vector, "{}".into()).unwrap();
        }
        self.via(0).upsert(name, points).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn any_ring_gives_the_graph_of_the_definition_under_each_metric() {
    let mut graphs = Vec::new();
    for workers in [1, 2, 5] {
        let (cluster, mut found) = (Cluster::new().with_workers(workers).await, Vec::new());
        for metric in Metric::ALL {
            let (name, mut rows) = (&metric.to_string(), lattice(120, 1));
            cluster.create_lattice(name, metric).await;
            cluster.write_lattice(name, &rows).await;
            // These get codes. Then some are overwritten from the tail, and some deleted.
            sleep(10 * SECOND).await;
            cluster.write_lattice(name, &lattice(10, 2)).await;
            rows.extend(lattice(10, 2));
            rows.retain(|id, _| !ids([22, 23]).contains(id));
            cluster.via(0).delete(name, ids([22, 23])).await.unwrap();
            for k in [1, 7, 200] {
                let edges = cluster.graph(name, exact(Near::Nearest(k))).await;
                assert!(
                    is_graph(metric, &rows, k, &edges, 1),
                    "{workers} {metric} {k}"
                );
                found.push(edges);
            }
        }
        cluster.assert_no_job_holds_anything();
        graphs.push(found);
    }
    assert!(graphs[0] == graphs[1] && graphs[0] == graphs[2]);
}

#[tokio::test(start_paused = true)]
async fn a_graph_of_many_blocks_and_pages_is_whole_and_in_order() {
    let mut cluster = Cluster::new();
    cluster.settings.topology = sheaf_worker::Topology::Ring;
    let (cluster, rows) = (cluster.with_workers(2).await, lattice(2_300, 3));
    cluster.create_lattice(NAME, Metric::Euclid).await;
    cluster.write_lattice(NAME, &rows).await;
    let job = cluster
        .via(1)
        .start_job(NAME, exact(Near::Nearest(45)))
        .await;
    let id = job.unwrap().id;
    let edges = cluster.edges_of(&id).await;
    assert!(is_graph(Metric::Euclid, &rows, 45, &edges, 97));
    assert!(edges.is_sorted_by_key(|edge| edge.target));
    let first = cluster.via(0).job_edges(&id, None).await.unwrap();
    assert!(first.next.is_some(), "one page holds all");
}

#[tokio::test(start_paused = true)]
async fn collections_of_no_point_one_and_two_have_the_edges_that_they_can() {
    let cluster = Cluster::new().with_workers(4).await;
    for (count, edges) in [(0, 0), (1, 0), (2, 2)] {
        if count > 0 {
            cluster
                .via(0)
                .upsert(DOCS, points(0..count, 0))
                .await
                .unwrap();
        }
        assert_eq!(
            cluster.graph(DOCS, exact(Near::Nearest(3))).await.len(),
            edges
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_threshold_lists_every_pair_once_however_many_a_point_has() {
    let mut rows = lattice(100, 4);
    // More twins than the first two searches of a point reach.
    rows.extend((1_000..1_070).map(|id| (PointId::Integer(id), vec![1.0, 1.0, 1.0, 1.0])));
    for workers in [1, 3] {
        let cluster = Cluster::new().with_workers(workers).await;
        for (metric, score) in Metric::ALL.into_iter().zip([0.973, 9.0, 0.0, 2.0]) {
            let name = &metric.to_string();
            cluster.create_lattice(name, metric).await;
            cluster.write_lattice(name, &rows).await;
            let pairs = rows.keys().flat_map(|&target| {
                let near = ranked(metric, &rows, target).into_iter();
                let near =
                    near.filter(move |it| it.0 <= metric.score(score).into() && it.1 > target);
                near.map(move |it| (target, it.1))
            });
            let edges = cluster.graph(name, exact(Near::Within(score))).await;
            let mut found = Vec::from_iter(edges.iter().map(|edge| (edge.target, edge.source)));
            found.sort();
            let expected = BTreeSet::from_iter(pairs);
            assert!(
                !expected.is_empty() && found.iter().eq(&expected),
                "{workers} {metric}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_point_with_too_many_twins_fails_the_job_and_is_named() {
    let cluster = Cluster::new().with_workers(1).await;
    let twins = (0..limits::MAX_K as u64 + 2).map(|id| (PointId::Integer(id), vec![1.0; 4]));
    cluster.write_lattice(DOCS, &twins.collect()).await;
    let index = cluster.via(0);
    let job = index.start_job(DOCS, exact(Near::Within(0.0))).await;
    let error = cluster.ended(0, &job.unwrap().id).await.error.unwrap();
    let cause = "more than 10000 points meet the threshold of point 0";
    assert!(error.contains(cause), "{error}");
    cluster.assert_no_job_holds_anything();
}

#[tokio::test(start_paused = true)]
async fn a_job_sees_one_moment_though_its_members_hear_of_it_many_writes_apart() {
    let cluster = Cluster::new().with_workers(3).await;
    let versions = Vec::from_iter((0..40).map(|version| lattice(50 + version, version)));
    cluster.write_lattice(DOCS, &versions[0]).await;
    cluster.set_link(1, Link::LateJobs);
    let write = async {
        for rows in &versions[1..] {
            sleep(SECOND / 10).await;
            cluster.write_lattice(DOCS, rows).await;
        }
    };
    let (edges, ()) = tokio::join!(cluster.graph(DOCS, exact(Near::Nearest(4))), write);
    let version = edges.len() / 4 - 50;
    assert!((5..35).contains(&version), "{version}");
    assert!(is_graph(SPEC.metric, &versions[version], 4, &edges, 1));
}

#[tokio::test(start_paused = true)]
async fn a_recall_is_reached_through_lists_and_graphs_and_without_one_the_graph_is_exact() {
    let cluster = Cluster::listed(ivf::effort(1, 2)).await;
    let near = Near::Nearest(10);
    let truth = cluster.graph(ivf::WIDE, exact(near)).await;
    let vectors = (0..truth.len() as u64 / 10).map(|id| (PointId::Integer(id), ivf::vector(id, 0)));
    assert!(is_graph(
        Metric::Euclid,
        &vectors.collect(),
        10,
        &truth,
        199
    ));
    let scores = BTreeMap::from_iter(truth.iter().map(|it| ((it.source, it.target), it.score)));
    for by_graphs in ivf::effort(&[false][..], &[false, true]) {
        if *by_graphs {
            cluster.index_by(ivf::hnsw(8)).await;
            cluster.until_linked(8).await;
        }
        let spec = JobSpec::Knn(Knn { near, recall: 0.7 });
        let edges = cluster.graph(ivf::WIDE, spec).await;
        let is_true = |it: &&Edge| scores.get(&(it.source, it.target)) == Some(&it.score);
        let recall = edges.iter().filter(is_true).count() as f32 / truth.len() as f32;
        assert!(
            edges.len() == truth.len() && (0.7..1.0).contains(&recall),
            "{recall}"
        );
    }
}
