//! A node, and whether a worker may run on it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{self as core, Pod, Taint, Toleration},
    jiff::Timestamp,
};
use kube::ResourceExt;
use sheaf_crds::{GpuNodeStatus, Quantity};

use super::age_seconds;
use crate::{
    build::Resources,
    names::{GPU_RESOURCE, ZONE_LABEL},
};

/// For this long a new agent's first reading is worth waiting for.
const AGENT_START_SECONDS: i64 = 60;

/// A node.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its taints, which also tell that it is cordoned or not ready.
    pub taints: Vec<Taint>,
    /// The GPUs that its device plugin offers.
    pub advertised_gpus: usize,
    /// The RAM and disk that it offers to pods. What it does not state is unbounded.
    pub room: Resources,
    /// What its `GpuNode` says.
    pub telemetry: Option<GpuNodeStatus>,
    /// Whether its agent was created a moment ago.
    pub agent_is_new: bool,
}

impl Node {
    /// Reduces `node`, its `GpuNode`'s status and its agent's pod.
    pub fn of(
        node: &core::Node,
        telemetry: Option<GpuNodeStatus>,
        agent: Option<&Pod>,
        now: Timestamp,
    ) -> Self {
        let taints = node.spec.as_ref().and_then(|spec| spec.taints.clone());
        Self {
            name: node.name_any(),
            labels: node.labels().clone(),
            taints: taints.unwrap_or_default(),
            advertised_gpus: advertised_gpus(node),
            room: Resources {
                memory_bytes: allocatable(node, "memory").unwrap_or(u64::MAX),
                disk_bytes: allocatable(node, "ephemeral-storage").unwrap_or(u64::MAX),
            },
            telemetry,
            agent_is_new: agent
                .is_some_and(|agent| age_seconds(&agent.metadata, now) < AGENT_START_SECONDS),
        }
    }

    /// Its zone, if it has one.
    pub fn zone(&self) -> Option<&str> {
        self.labels.get(ZONE_LABEL).map(String::as_str)
    }

    /// Whether the scheduler would let a pod with this selector and these tolerations run here.
    pub fn admits(&self, selector: &BTreeMap<String, String>, tolerations: &[Toleration]) -> bool {
        let selected = |(key, value)| self.labels.get::<String>(key) == Some(value);
        let tolerated = |taint: &Taint| {
            taint.effect == "PreferNoSchedule" || tolerations.iter().any(|t| tolerates(t, taint))
        };
        selector.iter().all(selected) && self.taints.iter().all(tolerated)
    }
}

/// The GPUs that the device plugin of `node` offers.
pub(crate) fn advertised_gpus(node: &core::Node) -> usize {
    allocatable(node, GPU_RESOURCE).unwrap_or(0) as usize
}

fn allocatable(node: &core::Node, resource: &str) -> Option<u64> {
    let quantity = node.status.as_ref()?.allocatable.as_ref()?.get(resource)?;
    quantity.0.parse().ok().map(|Quantity(amount)| amount)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let open_or = |field, wanted: &str| text(field).is_empty() || text(field) == wanted;
    open_or(&toleration.effect, &taint.effect)
        && open_or(&toleration.key, &taint.key)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn the_room_is_what_is_allocatable() {
        let allocatable = json!({ "memory": "16Ki", "ephemeral-storage": "47093746742" });
        let node = from_value(json!({ "status": { "allocatable": allocatable } })).unwrap();
        let room = Node::of(&node, None, None, Timestamp::UNIX_EPOCH).room;
        assert_eq!(
            (room.memory_bytes, room.disk_bytes),
            (16_384, 47_093_746_742)
        );
    }

    #[test]
    fn a_taint_keeps_out_what_does_not_tolerate_it() {
        let taints = json!([
            { "key": "team", "value": "ml", "effect": "NoSchedule" },
            { "key": "spot", "effect": "PreferNoSchedule" },
        ]);
        let node = Node {
            taints: from_value(taints).unwrap(),
            ..Node::default()
        };
        let admits = |one: Value| node.admits(&BTreeMap::new(), &[from_value(one).unwrap()]);
        assert!(admits(json!({ "operator": "Exists" })));
        assert!(admits(json!({ "key": "team", "operator": "Exists" })));
        assert!(admits(json!({ "key": "team", "value": "ml" })));
        assert!(!admits(json!({ "key": "team", "value": "web" })));
        assert!(!admits(json!({ "key": "other", "operator": "Exists" })));
        let wrong_effect = json!({ "operator": "Exists", "effect": "NoExecute" });
        assert!(!admits(wrong_effect));
    }
}
