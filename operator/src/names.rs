//! Names, labels and annotations that the operator and the chart agree on.

use kube::ResourceExt;
use sheaf_core::limits::MAX_REPLICAS;
use sheaf_crds::VectorIndex;

/// The operator's name as a field manager and as the source of Events.
pub const MANAGER: &str = "sheaf-operator";
/// The label, and its value, on everything of Sheaf's.
pub const APP_LABEL: (&str, &str) = ("app.kubernetes.io/name", "sheaf");
/// The label that is `operator`, `agent` or `worker`.
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// The label that names a worker's `VectorIndex`.
pub const INDEX_LABEL: &str = "sheaf.dev/index";
/// The label that numbers a worker's ring.
pub const RING_LABEL: &str = "sheaf.dev/ring";
/// The label that tells nodes apart.
pub const HOST_LABEL: &str = "kubernetes.io/hostname";
/// The label that names a node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The annotation that holds the bytes of a worker pod's cache.
pub const CACHE_ANNOTATION: &str = "sheaf.dev/cache-limit";
/// The annotation that holds a hash of the settings that a worker pod was made with.
pub const REVISION_ANNOTATION: &str = "sheaf.dev/revision";
/// The annotation that holds the generation of the spec that a worker pod's requests are for.
pub const GENERATION_ANNOTATION: &str = "sheaf.dev/generation";
/// The annotation that names the node that a worker pod is pinned to.
pub const PINNED_ANNOTATION: &str = "sheaf.dev/pinned-to";
/// The resource of NVIDIA's device plugin, and the key of the usual taint on GPU nodes.
pub const GPU_RESOURCE: &str = "nvidia.com/gpu";

/// The name of a worker, and of its pod. It tells the ring, which so outlives pod and status.
pub fn worker(index: &str, ring: u32, ordinal: usize) -> String {
    match ring {
        0 => format!("{index}-worker-{ordinal}"),
        _ => format!("{index}-worker-r{ring}-{ordinal}"),
    }
}

/// The inverse of [`worker`]; `None` for a name that is not one of this index's.
pub fn place(index: &str, worker: &str) -> Option<(u32, usize)> {
    let rest = worker.strip_prefix(index)?.strip_prefix("-worker-")?;
    let in_ring = rest.strip_prefix('r').and_then(|rest| rest.split_once('-'));
    let (ring, ordinal) = in_ring.unwrap_or(("0", rest));
    let ring = ring.parse().ok().filter(|&ring| ring < MAX_REPLICAS)?;
    Some((ring, ordinal.parse().ok()?))
}

/// The name under which `index` owns its data. It outlives the object, whose UID is not in it.
pub fn owner(cluster: &str, index: &VectorIndex) -> String {
    let namespace = index.namespace().unwrap_or_default();
    format!("{cluster}/{namespace}/{}", index.name_any())
}

/// The label selector of everything of Sheaf's.
pub(crate) fn app_selector() -> String {
    format!("{}={}", APP_LABEL.0, APP_LABEL.1)
}
