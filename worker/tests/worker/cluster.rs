//! The harness: workers are numbered, and their names outlive their processes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::TryStreamExt;
use object_store::{ObjectStore, memory::InMemory};
use prometheus::Registry;
use sheaf_api::Backend;
use sheaf_collective::MemoryTransport;
use sheaf_core::*;
use sheaf_store::Store;
use sheaf_worker::{Clock, Config, Hardware, Settings, Surroundings, Worker};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::{
    network::{Link, Network},
    store::Distant,
};

pub const DOCS: &str = "docs";
pub const SPEC: VectorSpec = VectorSpec {
    dimensions: 4,
    metric: Metric::Euclid,
};
/// The first second of 2030.
pub const START_SECONDS: u64 = 1_893_456_000;
pub const SHARDS: u32 = 12;
pub const EVERYTHING: Include = Include {
    vector: true,
    payload: true,
};

pub struct Process {
    pub worker: Arc<Worker>,
    address: String,
    store: Arc<Distant>,
    registry: Registry,
}

pub struct Cluster {
    pub processes: BTreeMap<usize, Process>,
    pub memory_bytes: u64,
    pub clock_rates: Vec<f64>,
    pub settings: Settings,
    /// In place of a CPU with `memory_bytes`.
    pub hardware: Option<Hardware>,
    pub bucket: Arc<InMemory>,
    network: Arc<Network>,
    ring: Arc<MemoryTransport>,
    cache: TempDir,
    starts: usize,
    born: Instant,
}

impl Cluster {
    pub fn new() -> Self {
        Self {
            processes: BTreeMap::new(),
            memory_bytes: 1 << 30,
            clock_rates: vec![1.0],
            settings: Settings::default(),
            hardware: None,
            bucket: Arc::default(),
            network: Arc::default(),
            ring: Arc::default(),
            cache: TempDir::new().unwrap(),
            starts: 0,
            born: Instant::now(),
        }
    }

    /// Starts workers `0..count`, of which 0 is the primary, and deals the shards out to them.
    pub async fn with_workers(mut self, count: usize) -> Self {
        for number in 0..count {
            self.start(number).joined().await.unwrap();
        }
        self.lay_out(&Vec::from_iter(0..count)).await;
        self
    }

    pub fn start(&mut self, number: usize) -> Arc<Worker> {
        self.starts += 1;
        let address = format!("host-{}", self.starts);
        let store = Arc::new(Distant::new(self.bucket.clone()));
        let config = Config {
            name: format!("w{number}"),
            address: address.clone(),
            declared: Some((DOCS.into(), SPEC)),
            cache_dir: self.cache.path().into(),
            settings: self.settings.clone(),
        };
        let surroundings = Surroundings {
            store: Store::new(store.clone(), "s3://test".into()),
            seed: self.starts as u64,
            spawner: Arc::new(|task| drop(tokio::spawn(task))),
            peers: self.network.clone(),
            transport: self.ring.clone(),
            clock: Clock::with_rate(self.clock_rates[number % self.clock_rates.len()])
                .at_unix_seconds(START_SECONDS + self.born.elapsed().as_secs()),
        };
        let cpu = || Hardware::cpu(Some(self.memory_bytes));
        let (hardware, registry) = (self.hardware.clone().unwrap_or_else(cpu), Registry::new());
        let worker = Worker::start(config, hardware, surroundings, &registry).unwrap();
        self.network.attach(&address, &worker);
        self.ring.attach(&address, worker.inbox());
        self.processes.insert(
            number,
            Process {
                worker: worker.clone(),
                address,
                store,
                registry,
            },
        );
        worker
    }

    pub fn kill(&mut self, number: usize) {
        self.set_link(number, Link::Refused);
        let process = self.processes.remove(&number).unwrap();
        self.ring.detach(&process.address);
        process.worker.stop();
    }

    pub async fn restart(&mut self, number: usize) {
        self.kill(number);
        self.start(number).ready(1).await.unwrap();
    }

    /// Proposes the next [`layout`] over `holders`, and gives its epoch.
    pub async fn propose(&self, holders: &[usize]) -> u64 {
        let proposer = &self.processes[&holders[0]].worker;
        let epoch = proposer.report().layout.map_or(0, |layout| layout.epoch) + 1;
        proposer
            .propose_layout(layout(epoch, holders))
            .await
            .unwrap();
        epoch
    }

    /// The same, and waits until they hold their shards.
    pub async fn lay_out(&self, holders: &[usize]) {
        let epoch = self.propose(holders).await;
        for number in holders {
            self.processes[number].worker.ready(epoch).await.unwrap();
        }
    }

    pub fn via(&self, number: usize) -> Arc<dyn Backend> {
        self.processes[&number].worker.backend()
    }

    pub fn set_link(&self, number: usize, link: Link) {
        self.network.set(&self.processes[&number].address, link);
    }

    /// Delays a worker's requests on their way to the store, and the answers on their way back.
    pub fn delay_store(&self, number: usize, there: Duration, back: Duration) {
        *self.processes[&number].store.delays.lock() = (there, back);
    }

    pub fn set_store_latency(&self, number: usize, latency: Duration) {
        self.delay_store(number, latency / 2, latency / 2);
    }

    pub fn store(&self) -> Store {
        Store::new(self.bucket.clone(), "s3://test".into())
    }

    pub async fn last_slot(&self) -> u64 {
        self.store().last_slot(0).await.unwrap()
    }

    /// The objects whose keys start with `prefix`, in order, with their sizes.
    pub async fn objects(&self, prefix: &str) -> Vec<(String, u64)> {
        let listed: Vec<_> = self.bucket.list(None).try_collect().await.unwrap();
        let listed = listed
            .into_iter()
            .map(|object| (object.location.to_string(), object.size));
        listed.filter(|(key, _)| key.starts_with(prefix)).collect()
    }

    /// Makes the store refuse a worker's writes to keys that start with `prefix`, with a reason.
    pub fn refuse_writes(&self, number: usize, refusal: Option<(&'static str, &'static str)>) {
        *self.processes[&number].store.refusal.lock() = refusal;
    }

    /// The same for its reads.
    pub fn refuse_reads(&self, number: usize, prefix: Option<&'static str>) {
        *self.processes[&number].store.unreadable.lock() = prefix;
    }

    /// Delays only those reads.
    pub fn delay_reads(&self, number: usize, prefix: &'static str, delay: Duration) {
        *self.processes[&number].store.slow.lock() = Some((prefix, delay));
    }

    /// Makes garbage go at once.
    pub fn without_retention(mut self) -> Self {
        self.settings.upkeep.retention = Duration::ZERO;
        self.settings.upkeep.grace = Duration::ZERO;
        self
    }

    /// Starts the workers of `rings`, and gives each ring every shard.
    pub async fn with_rings(mut self, rings: &[&[usize]]) -> Self {
        for &number in rings.concat().iter() {
            self.start(number).joined().await.unwrap();
        }
        let mut whole = layout(1, &[]);
        for (replica, ring) in (0..).zip(rings) {
            let holders = layout(1, ring).holders.into_iter();
            whole
                .holders
                .extend(holders.map(|holder| Holder { replica, ..holder }));
        }
        self.worker(rings[0][0])
            .propose_layout(whole)
            .await
            .unwrap();
        for number in rings.concat() {
            self.worker(number).ready(1).await.unwrap();
        }
        self
    }

    pub fn worker(&self, number: usize) -> &Arc<Worker> {
        &self.processes[&number].worker
    }

    /// Every point of `DOCS` by way of a query, which must agree with the count.
    pub async fn all_points(&self, asker: usize) -> Vec<Point> {
        let answer = self
            .via(asker)
            .query(DOCS, vec![near([0.0; 4], 10_000)])
            .await
            .unwrap();
        let mut found = Vec::from_iter(answer.concat().into_iter().map(|scored| scored.point));
        found.sort_by_key(|point| point.id);
        assert_eq!(self.via(asker).count(DOCS).await, Ok(found.len() as u64));
        found
    }

    /// The value of one of a worker's counters or gauges.
    pub fn metric(&self, number: usize, name: &str) -> f64 {
        let metric = &self.series(number, name)[0];
        metric.get_counter().get_value() + metric.get_gauge().get_value()
    }

    /// The values that `label` has in the metric `name`.
    pub fn labels(&self, number: usize, name: &str, label: &str) -> Vec<String> {
        let series = self.series(number, name);
        let pairs = series.iter().flat_map(|metric| metric.get_label());
        Vec::from_iter(
            pairs
                .filter(|it| it.name() == label)
                .map(|it| it.value().to_owned()),
        )
    }

    fn series(&self, number: usize, name: &str) -> Vec<prometheus::proto::Metric> {
        let families = self.processes[&number].registry.gather();
        let family = families.iter().find(|family| family.name() == name);
        family.unwrap().get_metric().to_vec()
    }
}

/// Gives shard `s` to worker `holders[s % holders.len()]`.
pub fn layout(epoch: u64, holders: &[usize]) -> Layout {
    let holder = |(at, number): (usize, &usize)| Holder {
        worker: format!("w{number}"),
        replica: 0,
        shards: (at as u32..SHARDS).step_by(holders.len()).collect(),
    };
    Layout {
        epoch,
        shards: SHARDS,
        holders: holders.iter().enumerate().map(holder).collect(),
    }
}

/// The point `id` at its `version`, which vector and payload both show. Many vectors are equal.
pub fn point(id: u64, version: u64) -> Point {
    Point {
        id: PointId::Integer(id),
        vector: Some(vec![(id % 3) as f32, (id % 5) as f32, 1.0, version as f32]),
        payload: Some(format!(r#"{{"id":{id},"version":{version}}}"#).into()),
    }
}

pub fn points(ids: impl IntoIterator<Item = u64>, version: u64) -> Points {
    let mut points = Points::default();
    for Point {
        id,
        vector,
        payload,
    } in ids.into_iter().map(|id| point(id, version))
    {
        points
            .push(&SPEC, id, &vector.unwrap(), payload.unwrap())
            .unwrap();
    }
    points
}

/// What [`Cluster::all_points`] gives after an upsert of [`points`].
pub fn listed(ids: impl IntoIterator<Item = u64>, version: u64) -> Vec<Point> {
    ids.into_iter().map(|id| point(id, version)).collect()
}

pub fn ids(ids: impl IntoIterator<Item = u64>) -> Vec<PointId> {
    ids.into_iter().map(PointId::Integer).collect()
}

pub fn near(vector: [f32; 4], k: usize) -> Query {
    Query::nearest(Target::Vector(vector.into()), k, EVERYTHING)
}

/// An id that worker `at` of `holders` holds.
pub fn id_on(at: u32, holders: u32) -> u64 {
    (0..)
        .find(|&id| PointId::Integer(id).shard(SHARDS) % holders == at)
        .unwrap()
}
