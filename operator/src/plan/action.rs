//! What a plan can ask for.

use std::{fmt, net::IpAddr};

use sheaf_core::{Holder, Layout};

use crate::{build::PodPlan, observe::WorkerPod};

/// One change of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Create the Service, which fails if another holds its name.
    CreateService,
    /// Put the Service's selector and ports right.
    RepairService,
    /// Create a worker's pod.
    CreatePod(PodPlan),
    /// Delete a worker's pod.
    DeletePod {
        /// Its name.
        name: String,
        /// Its UID, so that a successor of the same name is spared.
        uid: String,
        /// Why.
        why: String,
    },
    /// Ask a worker to commit a layout.
    ProposeLayout {
        /// The worker's address.
        through: IpAddr,
        /// The layout.
        layout: Layout,
    },
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateService => f.write_str("create the Service"),
            Self::RepairService => f.write_str("repair the Service"),
            Self::CreatePod(PodPlan { name, node, .. }) => match node {
                Some(node) => write!(f, "create pod {name} on node {node}"),
                None => write!(f, "create pod {name} on any node"),
            },
            Self::DeletePod { name, why, .. } => write!(f, "delete pod {name} ({why})"),
            Self::ProposeLayout { layout, .. } => {
                let share = |h: &Holder| format!("{} {}", h.worker, h.shards.len());
                let shares: Vec<String> = layout.holders.iter().map(share).collect();
                write!(f, "commit layout {} ({})", layout.epoch, shares.join(", "))
            }
        }
    }
}

impl Action {
    pub(super) fn delete(pod: &WorkerPod, why: impl Into<String>) -> Self {
        Self::DeletePod {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            why: why.into(),
        }
    }
}
