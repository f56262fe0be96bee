//! Graph networks, and what they store.

mod faults;
#[path = "../../../../../crates/gnn/tests/gnn/fixture.rs"]
mod fixture;

use fixture::{DIMENSIONS, MODELS, assert_close};
use sheaf_core::gnn::*;
use uuid::Uuid;

use super::*;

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
