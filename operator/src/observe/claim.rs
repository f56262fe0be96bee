//! The PersistentVolumeClaim of an index that has no bucket.

use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume,
    PersistentVolumeClaim,
};

use super::Node;

/// What `storage.claimName` names.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Whether pods can use it.
    pub state: ClaimState,
    /// Who may mount it at once.
    pub access: Access,
    /// The nodes from which its volume can be reached, if not all.
    pub nodes: Option<NodeSelector>,
}

/// How far a claim has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimState {
    /// There is none of that name.
    Missing,
    /// It has no volume yet, and may be waiting for its first pod.
    Pending,
    /// It has a volume.
    Bound,
    /// No new pod can write to it, for this reason.
    Unusable(&'static str),
}

/// Who may mount a claim at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// ReadWriteMany, and any bucket.
    ManyNodes,
    /// ReadWriteOnce.
    OneNode,
    /// ReadWriteOncePod.
    OnePod,
}

impl Claim {
    /// Reduces a claim, if it exists, and its volume, if it has one.
    pub fn of(claim: Option<&PersistentVolumeClaim>, volume: Option<&PersistentVolume>) -> Self {
        let spec = claim.and_then(|c| c.spec.clone()).unwrap_or_default();
        let has = |mode: &str| spec.access_modes.iter().flatten().any(|m| m == mode);
        let modes = [
            ("ReadWriteOncePod", Access::OnePod),
            ("ReadWriteMany", Access::ManyNodes),
            ("ReadWriteOnce", Access::OneNode),
        ];
        let access = modes.into_iter().find(|(mode, _)| has(mode));
        let state = claim.map_or(ClaimState::Missing, |claim| {
            match claim.status.as_ref().and_then(|s| s.phase.as_deref()) {
                _ if claim.metadata.deletion_timestamp.is_some() => {
                    ClaimState::Unusable("it is being deleted")
                }
                _ if access.is_none() => ClaimState::Unusable("it is ReadOnlyMany"),
                _ if spec.volume_mode.as_deref() == Some("Block") => {
                    ClaimState::Unusable("its volumeMode is Block, not Filesystem")
                }
                Some("Lost") => ClaimState::Unusable("it has lost its volume"),
                Some("Bound") => ClaimState::Bound,
                _ => ClaimState::Pending,
            }
        });
        Self {
            state,
            access: access.map_or(Access::ManyNodes, |(_, access)| access),
            nodes: volume.and_then(|v| v.spec.as_ref()?.node_affinity.as_ref()?.required.clone()),
        }
    }

    /// Whether a pod on `node` could mount it. What is not a label is left to the scheduler.
    pub fn reaches(&self, node: &Node) -> bool {
        let meets = |rule: &NodeSelectorRequirement| {
            let label = node.labels.get(&rule.key);
            let listed = rule.values.iter().flatten().any(|v| Some(v) == label);
            match &*rule.operator {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => label.is_some(),
                "DoesNotExist" => label.is_none(),
                _ => true,
            }
        };
        let holds = |term: &NodeSelectorTerm| term.match_expressions.iter().flatten().all(meets);
        (self.nodes.iter()).all(|nodes| nodes.node_selector_terms.iter().any(holds))
    }
}
