//! NVML telemetry, as a library and as `sheaf-agent`, one to a GPU node.
//!
//! The agent reports each GPU by UUID, with the pods that hold it. A figure that could not be read
//! is absent, never zero. It has no Kubernetes client: the operator asks it, and writes `GpuNode`.

mod agent;
mod inventory;
mod kubelet;
mod memory;
mod metrics;
mod nvml;
mod sampler;
mod xid;

pub use agent::Agent;
pub use memory::Memory;
pub use nvml::{Activity, Error, Nvml};
pub use xid::{FATAL_XIDS, until_xid};
