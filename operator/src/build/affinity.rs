//! Where the scheduler may put a worker. These rules hold for unpinned pods too.

use k8s_openapi::{
    api::core::v1::{
        Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
        PodAffinity, PodAffinityTerm, PodAntiAffinity, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::ResourceExt;
use sheaf_crds::VectorIndex;

use super::PodPlan;
use crate::names::{HOST_LABEL, INDEX_LABEL, RING_LABEL, ZONE_LABEL};

/// Never on a node of another ring; if possible in the zone of its own ring, and of no other.
///
/// `replicas` has no say here, so that editing it replaces no pod.
pub(super) fn affinity(index: &VectorIndex, plan: &PodPlan) -> Affinity {
    let term = |ring_is: &str, topology_key: &str| PodAffinityTerm {
        label_selector: Some(LabelSelector {
            match_labels: Some([(INDEX_LABEL.into(), index.name_any())].into()),
            match_expressions: Some(vec![LabelSelectorRequirement {
                key: RING_LABEL.into(),
                operator: ring_is.into(),
                values: Some(vec![plan.ring.to_string()]),
            }]),
        }),
        topology_key: topology_key.into(),
        ..PodAffinityTerm::default()
    };
    let by_zone = |ring_is, weight| {
        Some(vec![WeightedPodAffinityTerm {
            pod_affinity_term: term(ring_is, ZONE_LABEL),
            weight,
        }])
    };
    Affinity {
        node_affinity: by_name(plan),
        pod_anti_affinity: Some(PodAntiAffinity {
            required_during_scheduling_ignored_during_execution: Some(vec![term(
                "NotIn", HOST_LABEL,
            )]),
            preferred_during_scheduling_ignored_during_execution: by_zone("NotIn", 100),
        }),
        pod_affinity: Some(PodAffinity {
            // The scheduler does not know that ReadWriteOnce means one node. It lets the first
            // pod go anywhere, since that matches its own term.
            required_during_scheduling_ignored_during_execution: (plan.on_one_node)
                .then(|| vec![term("In", HOST_LABEL)]),
            preferred_during_scheduling_ignored_during_execution: by_zone("In", 50),
        }),
    }
}

/// On its node, or else off those of other rings. Names need not equal host name labels.
fn by_name(plan: &PodPlan) -> Option<NodeAffinity> {
    // A rule on a field takes one value.
    let rule = |operator: &str, node: &String| NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: operator.into(),
        values: Some(vec![node.clone()]),
    };
    let rules: Vec<_> = match &plan.node {
        Some(node) => vec![rule("In", node)],
        None => plan
            .kept_off
            .iter()
            .map(|node| rule("NotIn", node))
            .collect(),
    };
    (!rules.is_empty()).then(|| NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(NodeSelector {
            node_selector_terms: vec![NodeSelectorTerm {
                match_fields: Some(rules),
                match_expressions: None,
            }],
        }),
        ..NodeAffinity::default()
    })
}
