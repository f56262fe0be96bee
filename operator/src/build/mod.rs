//! Pure builders of the objects that a `VectorIndex` owns.

mod affinity;
mod pod;
mod resources;
mod storage;

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use sheaf_crds::VectorIndex;

pub use pod::{PodPlan, Template, pod, tolerations};
pub use resources::Resources;

use crate::names::{APP_LABEL, COMPONENT_LABEL, INDEX_LABEL};

/// Qdrant's REST port, by name and number.
const REST_PORT: (&str, u16) = ("rest", 6333);

/// The Service through which clients reach any worker that is ready.
pub fn service(index: &VectorIndex) -> Service {
    let rest = ServicePort {
        name: Some(REST_PORT.0.into()),
        port: REST_PORT.1.into(),
        target_port: Some(IntOrString::String(REST_PORT.0.into())),
        ..ServicePort::default()
    };
    Service {
        metadata: metadata(index, index.name_any()),
        spec: Some(ServiceSpec {
            selector: Some(labels(index)),
            ports: Some(vec![rest]),
            ..ServiceSpec::default()
        }),
        status: None,
    }
}

fn metadata(index: &VectorIndex, name: String) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: index.namespace(),
        labels: Some(labels(index)),
        owner_references: index.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

fn labels(index: &VectorIndex) -> BTreeMap<String, String> {
    let name = index.name_any();
    let labels = [APP_LABEL, (COMPONENT_LABEL, "worker"), (INDEX_LABEL, &name)];
    labels.map(|(key, value)| (key.into(), value.into())).into()
}
