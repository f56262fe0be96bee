//! What a user writes. The doc comments of fields are what `kubectl explain` shows.

use std::collections::BTreeSet;

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use sheaf_collective::{Impossible, Topology};
use sheaf_core::{
    Codes, Metric, VectorSpec,
    limits::{
        DEFAULT_SHARDS, MAX_DIMENSIONS, MAX_PAYLOAD_BYTES, MAX_REPLICAS, MAX_SHARDS, MAX_WORKERS,
    },
    memory::DeviceKind,
};
use sheaf_placement::Demand;

use crate::{
    ApiKey, Cloud, Index, Routing, ServiceSettings, Snapshots, Source, Storage, Tls,
    VectorIndexStatus, WorkerSpec,
};

pub(crate) const MAX_CAPACITY: u64 = 1_000_000_000_000;
/// A year.
pub(crate) const MAX_STALE_SECONDS: u64 = 365 * 86_400;

/// The index that the user wants.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "sheaf.dev",
    version = "v1alpha1",
    kind = "VectorIndex",
    plural = "vectorindexes",
    shortname = "vi",
    category = "sheaf",
    namespaced,
    status = "VectorIndexStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    derive = "PartialEq",
    doc = "Vectors, split over workers and served behind a Service of the same name.",
    validation = Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')")
        .message("metadata.name also names a Service: use at most 63 of a-z, 0-9 and '-', starting with a letter"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Device", type_ = "string", json_path = ".status.device.kind"),
    printcolumn(name = "Replicas", type_ = "string", json_path = ".status.readyReplicas"),
    printcolumn(name = "Workers", type_ = "string", json_path = ".status.readyWorkers"),
    printcolumn(name = "Dimensions", type_ = "integer", json_path = ".spec.dimensions"),
    printcolumn(name = "Capacity", type_ = "integer", json_path = ".spec.capacity"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Index", type_ = "string", priority = 1, json_path = ".status.index.codes"),
    printcolumn(name = "Recall", type_ = "number", priority = 1, json_path = ".status.index.measuredRecall"),
    printcolumn(name = "Message", type_ = "string", priority = 1, json_path = r#".status.conditions[?(@.type=="Ready")].message"#)
)]
#[x_kube(
    validation = Rule::new("has(self.storage)")
        .message("storage.url or storage.claimName is required on a cluster"),
    validation = Rule::new("!has(self.storage) || has(self.storage.secretName) || has(self.worker.serviceAccountName) || !(has(self.storage.url) || has(self.source))")
        .message("storage.secretName is required with storage.url or source.url, unless worker.serviceAccountName is set"),
    validation = Rule::new(&*snapshot_rule())
        .message("source.url is immutable where it names a snapshot: that cannot be added, changed or removed"),
    validation = Rule::new("self.replicas * self.placement.maxWorkers <= 256")
        .message("replicas times placement.maxWorkers must not exceed 256"),
    validation = Rule::new("self.index.type != 'IVF' || self.dimensions <= 8192")
        .message("index.type IVF takes up to 8192 dimensions"),
    validation = Rule::new("self.index.type != 'HNSW' || self.dimensions <= 8192")
        .message("index.type HNSW takes up to 8192 dimensions"),
    validation = Rule::new("self.placement.minWorkers <= self.shards")
        .message("placement.minWorkers must not exceed shards")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VectorIndexSpec {
    /// Numbers in a vector of the index's own collection. Immutable.
    #[schemars(range(min = 1, max = MAX_DIMENSIONS))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("dimensions is immutable"))]
    pub dimensions: u32,
    /// How vectors of the index's own collection are compared. Immutable.
    #[serde(default)]
    #[schemars(schema_with = "metric_schema")]
    #[x_kube(validation = Rule::new("self == oldSelf").message("metric is immutable"))]
    pub metric: Metric,
    /// Vectors to plan memory and disk for. On a cluster, an index that holds more grows.
    #[serde(default = "default_capacity")]
    #[schemars(range(min = 1, max = MAX_CAPACITY))]
    pub capacity: u64,
    /// Bytes of an average payload, to plan disk for.
    #[serde(default = "default_payload_bytes")]
    #[schemars(range(min = 0, max = MAX_PAYLOAD_BYTES))]
    pub payload_bytes: u64,
    /// Where to scan. Auto means CPU for an index under 256 MiB or where no GPU is on offer.
    #[serde(default)]
    pub device: Device,
    /// The pieces that the index is dealt out in. Immutable.
    #[serde(default = "default_shards")]
    #[schemars(range(min = 1, max = MAX_SHARDS))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("shards is immutable"))]
    pub shards: u32,
    /// Copies of each shard. Each is held by a ring of workers, and rings share no node.
    /// 0 stops every worker, and keeps the data.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = MAX_REPLICAS))]
    pub replicas: u32,
    /// When a write is acknowledged. Sync: once it is durable and every later query sees it.
    /// Async: once it is durable.
    #[serde(default)]
    pub replication: Replication,
    /// How queries are spread over replicas. An edit replaces the pods, a ring at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
    /// For how long queries are still answered, perhaps stale, while the store is down.
    #[serde(default)]
    #[schemars(range(min = 0, max = MAX_STALE_SECONDS))]
    pub max_stale_seconds: u64,
    /// How vectors are searched. An edit rebuilds the index while it serves.
    #[serde(default)]
    pub index: Index,
    /// How shards are spread over workers.
    #[serde(default)]
    pub placement: Placement,
    /// The bucket or claim that holds the data. Required on a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// Snapshots that are taken on a schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<Snapshots>,
    /// A snapshot that a new index starts from, or files to load into its own collection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Settings of the worker pods.
    #[serde(default)]
    pub worker: WorkerSpec,
    /// Settings of the Service.
    #[serde(default)]
    pub service: ServiceSettings,
    /// API keys of your own. Without them, two are generated into the Secret NAME-api-key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<ApiKey>,
    /// TLS on the ports of REST and gRPC. Without it they speak plain text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

impl VectorIndexSpec {
    /// The vectors of the index's own collection.
    pub fn vector_spec(&self) -> VectorSpec {
        VectorSpec {
            dimensions: self.dimensions as usize,
            metric: self.metric,
        }
    }

    /// The stores that `storage.url` and `source.url` name, each once.
    pub fn clouds(&self) -> BTreeSet<Cloud> {
        let data = self.storage.as_ref().and_then(|s| s.url.as_ref());
        let urls = data.into_iter().chain(self.source.iter().map(|s| &s.url));
        urls.filter_map(|url| Cloud::of(url)).collect()
    }

    /// `storage.claimName`.
    pub fn claim_name(&self) -> Option<&str> {
        self.storage.as_ref()?.claim_name.as_deref()
    }

    /// What the planner must find room for, in each ring, unless it chooses other than flat codes.
    pub fn demand(&self) -> Demand {
        Demand {
            rows: self.capacity,
            dimensions: self.dimensions as usize,
            codes: Codes::Flat,
            payload_bytes: self.payload_bytes,
            shards: self.shards,
            min_workers: self.placement.min_workers as usize,
            max_workers: self.placement.max_workers as usize,
            strategy: match self.placement.strategy {
                Strategy::Memory => sheaf_placement::Strategy::Memory,
                Strategy::Even => sheaf_placement::Strategy::Even,
            },
        }
    }
}

/// The device that a user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Device {
    /// The planner decides.
    #[default]
    Auto,
    /// One GPU to a worker.
    #[serde(rename = "GPU")]
    Gpu,
    /// No GPU.
    #[serde(rename = "CPU")]
    Cpu,
}

impl Device {
    /// The device that is named; `None` for `Auto`.
    pub fn kind(self) -> Option<DeviceKind> {
        match self {
            Self::Auto => None,
            Self::Gpu => Some(DeviceKind::Gpu),
            Self::Cpu => Some(DeviceKind::Cpu),
        }
    }
}

impl From<DeviceKind> for Device {
    fn from(kind: DeviceKind) -> Self {
        match kind {
            DeviceKind::Gpu => Self::Gpu,
            DeviceKind::Cpu => Self::Cpu,
        }
    }
}

/// When a write is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Replication {
    /// Once it is durable and every later query sees it.
    #[default]
    Sync,
    /// Once it is durable.
    Async,
}

/// How shards are spread over workers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.minWorkers <= self.maxWorkers")
    .message("minWorkers must not exceed maxWorkers"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Placement {
    /// Memory gives each worker shards in proportion to its usable memory, and Even the same number.
    #[serde(default)]
    pub strategy: Strategy,
    /// The fewest workers of each ring.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = MAX_WORKERS))]
    pub min_workers: u32,
    /// The most workers of each ring.
    #[serde(default = "default_max_workers")]
    #[schemars(range(min = 1, max = MAX_WORKERS))]
    pub max_workers: u32,
    /// The links over which a ring's workers merge hits: Mesh, Ring, Hypercube, or one like
    /// 4-Regular. A ring whose number of workers cannot form it uses Mesh, which is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^(Mesh|Ring|Hypercube|[0-9]{1,3}-Regular)$"))]
    pub topology: Option<String>,
}

impl Placement {
    /// The topology that it asks for, if any.
    pub fn parse_topology(&self) -> Result<Option<Topology>, Impossible> {
        self.topology.as_deref().map(str::parse).transpose()
    }
}

impl Default for Placement {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            min_workers: one(),
            max_workers: default_max_workers(),
            topology: None,
        }
    }
}

/// What a worker's share follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    /// Its usable memory.
    #[default]
    Memory,
    /// Nothing: all shares are equal.
    Even,
}

/// Only an empty store is restored into, so a later snapshot would be passed over. Files may take
/// a snapshot's place, and may come and go.
fn snapshot_rule() -> String {
    let is_snapshot = |spec: &str| {
        format!(
            "(has({spec}.source) && !has({spec}.source.revision) && !has({spec}.source.idColumn) \
             && !has({spec}.source.vectorColumn) \
             && {spec}.source.url.matches('://.+/snapshots/[a-zA-Z0-9][-._a-zA-Z0-9]*/?$'))"
        )
    };
    format!(
        "{} ? has(oldSelf.source) && oldSelf.source.url == self.source.url \
         : has(self.source) || !{}",
        is_snapshot("self"),
        is_snapshot("oldSelf")
    )
}

fn metric_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "string", "enum": Metric::ALL })
}

fn one() -> u32 {
    1
}

fn default_capacity() -> u64 {
    100_000
}

fn default_payload_bytes() -> u64 {
    1_000
}

fn default_shards() -> u32 {
    DEFAULT_SHARDS
}

fn default_max_workers() -> u32 {
    16
}
