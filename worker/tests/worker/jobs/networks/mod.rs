//! Graph networks, and what they store.

mod faults;
#[path = "../../../../../crates/gnn/tests/gnn/fixture.rs"]
mod fixture;

use fixture::{DIMENSIONS, MODELS, assert_close};
use safetensors::{Dtype, tensor::TensorView};
use sheaf_core::gnn::*;
use uuid::Uuid;

use super::*;
use crate::{ivf, network::Link};

const OLD: &str = "old";
const NEW: &str = "new";
const POINTS: usize = 48;

/// Ids of both kinds, in another order than their rows.
fn id(row: usize) -> PointId {
    match row % 3 {
        0 => PointId::Uuid(Uuid::from_u128(1_000 - row as u128)),
        _ => PointId::Integer(row as u64),
    }
}

fn payload(row: usize) -> Payload {
    format!(r#"{{"row":{row}}}"#).into()
}

fn fixture_edges() -> Vec<Edge> {
    let edge = |(source, target, score)| Edge {
        source: id(source),
        target: id(target),
        score,
    };
    fixture::edges().into_iter().map(edge).collect()
}

fn schema() -> Schema {
    Schema {
        vector_name: "text".into(),
        indexes: [("row".parse().unwrap(), PayloadIndex::Integer)].into(),
        ..Schema::default()
    }
}

/// So many workers with the fixture's points, and one more with no shard.
async fn loaded(cluster: Cluster, workers: usize) -> Cluster {
    let mut cluster = cluster.with_workers(workers).await;
    cluster.start(workers).joined().await.unwrap();
    filled(cluster).await
}

/// Workers with so many shards and so much memory each, and the fixture's points.
async fn unequal(workers: &[(usize, u64)]) -> Cluster {
    let (mut cluster, mut shards) = (Cluster::new(), 0..SHARDS);
    let mut layout = layout(1, &Vec::from_iter(0..workers.len()));
    for (number, &(count, memory_bytes)) in workers.iter().enumerate() {
        cluster.memory_bytes = memory_bytes;
        cluster.start(number).joined().await.unwrap();
        layout.holders[number].shards = shards.by_ref().take(count).collect();
    }
    cluster.worker(0).propose_layout(layout).await.unwrap();
    for number in 0..workers.len() {
        cluster.worker(number).ready(1).await.unwrap();
    }
    filled(cluster).await
}

async fn filled(cluster: Cluster) -> Cluster {
    let (spec, mut points) = (
        VectorSpec::new(DIMENSIONS, Metric::Euclid).unwrap(),
        Points::default(),
    );
    for (row, vector) in fixture::rows("x").chunks(DIMENSIONS).enumerate() {
        points.push(&spec, id(row), vector, payload(row)).unwrap();
    }
    let index = cluster.via(0);
    index.create_collection(OLD, spec, schema()).await.unwrap();
    index.upsert(OLD, points).await.unwrap();
    sleep(10 * SECOND).await;
    cluster
}

fn spec(model: &str, graph: GraphSource) -> JobSpec {
    JobSpec::Gnn(Gnn {
        model: fixture::model(model).0,
        graph,
        into: NEW.into(),
        metric: Metric::Dot,
    })
}

impl Cluster {
    /// Starts a job with the weights of `model`, over `edges` if it takes any.
    async fn launch(&self, via: usize, spec: JobSpec, model: &str, edges: &[Edge]) -> String {
        let (index, mut packed, inputs) = (self.via(via), Vec::new(), spec.inputs());
        let id = index.start_job(OLD, spec).await.unwrap().id;
        edges.iter().for_each(|edge| edge.pack(&mut packed));
        for (input, bytes) in inputs.iter().zip([fixture::model(model).1, packed]) {
            (index.upload_input(&id, input, 0, bytes.into()).await).unwrap();
        }
        index.run_job(&id).await.unwrap().id
    }

    async fn launch_over(&self, via: usize, model: &str, edges: &[Edge]) -> String {
        (self.launch(via, spec(model, GraphSource::Uploaded), model, edges)).await
    }

    /// The vectors that the job `id` makes, in the order of the fixture. They are then dropped.
    async fn output(&self, job: &str) -> Vec<f32> {
        let (job, index) = (self.ended(0, job).await, self.via(0));
        assert_eq!((job.state, job.error), (JobState::Done, None));
        let info = index.collection(NEW).await.unwrap();
        assert_eq!((info.spec.metric, &*info.schema), (Metric::Dot, &schema()));
        assert_eq!(index.count(NEW).await, Ok(POINTS as u64));
        let ids = (0..POINTS).map(id).collect();
        let points = index.retrieve(NEW, ids, EVERYTHING).await.unwrap();
        let payloads = points.iter().map(|point| point.payload.clone().unwrap());
        assert!(payloads.eq((0..POINTS).map(payload)));
        index.drop_collection(NEW).await.unwrap();
        points
            .into_iter()
            .flat_map(|it| it.vector.unwrap())
            .collect()
    }
}

#[tokio::test(start_paused = true)]
async fn one_worker_and_four_store_the_outputs_of_pytorch_geometric() {
    for workers in [1, 4] {
        let cluster = loaded(Cluster::new(), workers).await;
        for model in MODELS {
            let job = cluster.launch_over(workers, model, &fixture_edges()).await;
            assert_close(&cluster.output(&job).await, &fixture::rows(model), model);
            let summary = cluster.ended(0, &job).await.summary.unwrap();
            assert_eq!(summary["edges"], fixture_edges().len());
        }
        cluster.assert_no_job_holds_anything();
    }
}

#[tokio::test(start_paused = true)]
async fn the_neighbour_graph_is_that_of_a_knn_job_with_its_scores() {
    let (cluster, model) = (loaded(Cluster::new(), 3).await, "gcn_weighted");
    let edges = cluster.graph(OLD, exact(Near::Nearest(4))).await;
    let job = cluster.launch_over(0, model, &edges).await;
    let expected = cluster.output(&job).await;
    let spec = spec(model, GraphSource::Neighbours { k: 4, recall: 1.0 });
    let job = cluster.launch(1, spec, model, &[]).await;
    assert_close(&cluster.output(&job).await, &expected, model);
}

/// The longest block goes in four pieces, and the others end sooner, in the middle of a row.
#[tokio::test(start_paused = true)]
async fn blocks_of_unequal_shares_arrive_whole() {
    let cluster = unequal(&[3, 8, 1].map(|shards| (shards, 1 << 30))).await;
    for model in ["gcn", "gat", "mixed"] {
        let job = cluster.launch_over(0, model, &fixture_edges()).await;
        assert_close(&cluster.output(&job).await, &fixture::rows(model), model);
    }
}

#[tokio::test(start_paused = true)]
async fn the_schema_is_that_of_the_jobs_beginning() {
    let cluster = loaded(Cluster::new(), 3).await;
    // The weights take a second to come.
    cluster.set_link(3, Link::LateJobs);
    let job = cluster.launch_over(3, "gcn", &fixture_edges()).await;
    cluster.via(0).drop_collection(OLD).await.unwrap();
    assert_close(&cluster.output(&job).await, &fixture::rows("gcn"), "gcn");
}

#[tokio::test(start_paused = true)]
async fn a_recall_gives_the_graph_of_a_knn_job_with_that_recall() {
    let cluster = Cluster::listed(1).await;
    let (index, k, recall) = (cluster.via(0), 10, 0.7);
    // A point's output is the mean of all the numbers of its neighbours, times the dimensions.
    let model = serde_json::json!({"weights": "w", "layers": [
        {"type": "sage", "name": "", "out_channels": 1, "root_weight": false, "bias": false},
    ]});
    let ones = 1f32.to_le_bytes().repeat(ivf::DIMENSIONS);
    let ones = TensorView::new(Dtype::F32, vec![1, ivf::DIMENSIONS], &ones).unwrap();
    let weights = safetensors::serialize([("lin_l.weight", ones)], None).unwrap();
    let spec = JobSpec::Gnn(Gnn {
        model,
        graph: GraphSource::Neighbours { k, recall },
        into: NEW.into(),
        metric: Metric::Dot,
    });
    let id = index.start_job(ivf::WIDE, spec).await.unwrap().id;
    (index.upload_input(&id, WEIGHTS, 0, weights.into()).await).unwrap();
    index.run_job(&id).await.unwrap();
    assert_eq!(cluster.ended(0, &id).await.error, None);
    let count = index.count(ivf::WIDE).await.unwrap();
    let points = index
        .retrieve(NEW, ids(0..count), EVERYTHING)
        .await
        .unwrap();
    let found = Vec::from_iter(points.into_iter().flat_map(|it| it.vector.unwrap()));

    let over_graph = async |recall| {
        let near = Near::Nearest(k);
        let edges = cluster
            .graph(ivf::WIDE, JobSpec::Knn(Knn { near, recall }))
            .await;
        let sum = |edge: &Edge| match edge.source {
            PointId::Integer(id) => ivf::vector(id, 0).iter().sum::<f32>(),
            PointId::Uuid(_) => unreachable!(),
        };
        Vec::from_iter(
            edges
                .chunks(k)
                .map(|it| it.iter().map(sum).sum::<f32>() / k as f32),
        )
    };
    assert_close(&found, &over_graph(recall).await, "the rough graph");
    let exact = over_graph(1.0).await;
    assert!(found.iter().zip(exact).any(|(a, b)| (a - b).abs() > 0.01));
}
