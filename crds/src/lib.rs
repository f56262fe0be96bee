//! The `VectorIndex` and `GpuNode` resources.
//!
//! These types are the source of the YAML beside them and in the chart: run
//! `cargo xtask generate` after a change.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod affinity;
mod check;
mod check_pods;
mod gpu_node;
mod index;
mod manifest;
mod pod_affinity;
mod quantity;
mod resources;
mod routing;
mod service;
mod source;
mod spec;
mod status;
mod storage;
mod worker;

pub use affinity::{
    Affinity, LabelOperator, LabelRule, NodeAffinity, NodePreference, NodeSelector, NodeTerm,
};
pub use gpu_node::{GpuNode, GpuNodeSpec, GpuNodeStatus, GpuStatus, REPAIRED_PREFIX};
pub use index::{CodesChoice, Index, IndexQuantization, IndexStatus, IndexType, SizedFor};
pub use manifest::InvalidManifest;
pub use pod_affinity::{PodAffinity, PodPreference, PodSelector, PodTerm};
pub use quantity::{InvalidQuantity, Quantity};
pub use resources::{Amounts, Millicores, WorkerResources};
pub use routing::{Routing, RoutingPolicy};
pub use service::{ApiKey, ServiceSettings, ServiceType, Tls};
pub use source::{Revision, Source, SourceStatus};
pub use spec::{Device, Placement, Replication, Strategy, VectorIndex, VectorIndexSpec};
pub use status::{
    DeviceStatus, GrownTo, RingStatus, StorageStatus, VectorIndexStatus, WorkerStatus,
};
pub use storage::{CaBundle, Cloud, DeletionPolicy, Snapshots, Storage};
pub use worker::{SecretReference, Toleration, TolerationOperator, WorkerSpec};

/// The bound of integers that have no other. Schemas hold bounds as `f64`, which is exact so far.
const MAX_INTEGER: u64 = (1 << 53) - 1;
