//! How a worker reaches the index's storage: its arguments, variables and volumes.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EnvVar, EnvVarSource, KeyToPath, PersistentVolumeClaimVolumeSource,
    SecretKeySelector, SecretVolumeSource, Volume,
};
use sheaf_crds::{CaBundle, Cloud, Source, VectorIndex, VectorIndexSpec};

use super::pod::{literal, variable};
use crate::{WorkerConfig, names};

const CLAIM_DIR: &str = "/var/lib/sheaf";
const KEYS_DIR: &str = "/etc/sheaf/store-keys";

/// The keys of the Secret that reach a worker, and whether each may be absent. The rest do not,
/// so that a Secret cannot set LD_PRELOAD or NVIDIA_VISIBLE_DEVICES. S3's keys must be there even
/// beside a workload identity, whose tokens would else go to the Secret's endpoint.
fn secret_keys(cloud: Cloud) -> &'static [(&'static str, bool)] {
    match cloud {
        Cloud::S3 => &[
            ("AWS_ACCESS_KEY_ID", false),
            ("AWS_SECRET_ACCESS_KEY", false),
            ("AWS_SESSION_TOKEN", true),
            ("AWS_ENDPOINT", true),
            ("AWS_REGION", true),
            ("AWS_ALLOW_HTTP", true),
        ],
        Cloud::Google => &[("GOOGLE_SERVICE_ACCOUNT_KEY", false)],
        Cloud::Azure => &[
            ("AZURE_STORAGE_ACCOUNT_NAME", false),
            ("AZURE_STORAGE_ACCOUNT_KEY", false),
        ],
    }
}

/// The URL of the bucket, or the folder on the claim.
pub(super) fn location(spec: &VectorIndexSpec) -> Option<String> {
    // A volume's root may hold lost+found, which the worker cannot read.
    let url = spec.storage.as_ref()?.url.clone();
    url.or_else(|| Some(format!("{CLAIM_DIR}/data")))
}

/// Whether a worker signs in to `cloud` as its service account, unless it has a key.
pub fn has_identity(spec: &VectorIndexSpec, cloud: Cloud) -> bool {
    let has_secret = (spec.storage.iter()).any(|storage| storage.secret_name.is_some());
    // Azure needs the Secret in any case, for the account's name.
    spec.worker.service_account_name.is_some()
        && spec.clouds().contains(&cloud)
        && (!has_secret || cloud == Cloud::Azure)
}

pub(super) fn arguments(index: &VectorIndex, config: &WorkerConfig) -> Vec<String> {
    let spec = &index.spec;
    let mut arguments = vec![
        format!("--owner={}", names::owner(&config.cluster, index)),
        format!("--replication={:?}", spec.replication),
        format!("--max-stale-seconds={}", spec.max_stale_seconds),
    ];
    arguments.extend((spec.placement.topology.iter()).map(|name| format!("--topology={name}")));
    arguments.extend(spec.routing.into_iter().flat_map(|it| it.worker_flags()));
    arguments.extend(location(spec).map(|data| format!("--data={data}")));
    if let Some(storage) = &spec.storage {
        let keys_dir = storage.secret_name.iter();
        arguments.extend(keys_dir.map(|_| format!("--store-keys-dir={KEYS_DIR}")));
        arguments.push(format!("--retention-seconds={}", storage.retention_seconds));
        let former_owner = storage.take_over_from.iter();
        arguments.extend(former_owner.map(|owner| format!("--take-over-from={owner}")));
    }
    // A pod that is lost while the schedule is wrong must still return.
    if let Some(snapshots) = (spec.snapshots.iter()).find(|s| s.parse_schedule().is_ok()) {
        arguments.push(format!("--snapshot-schedule={}", snapshots.schedule));
        arguments.push(format!("--snapshot-keep={}", snapshots.keep));
    }
    arguments.extend(spec.source.iter().flat_map(source_arguments));
    arguments.iter().map(|text| literal(text)).collect()
}

fn source_arguments(source: &Source) -> Vec<String> {
    if source.is_snapshot() {
        return vec![format!("--source={}", source.url)];
    }
    let values = [
        ("files", Some(&source.url)),
        ("revision", source.revision.as_ref().map(|it| &it.0)),
        ("id-column", source.id_column.as_ref()),
        ("vector-column", source.vector_column.as_ref()),
    ];
    let flag = |(name, value): (&str, Option<&String>)| Some(format!("--source-{name}={}", value?));
    values.into_iter().filter_map(flag).collect()
}

pub(super) fn environment(spec: &VectorIndexSpec) -> Vec<EnvVar> {
    let Some(storage) = &spec.storage else {
        return Vec::new();
    };
    let ca_file = (storage.ca_bundle.as_ref()).map(|ca| format!("{}/{}", ca_dir(ca), ca.key));
    let plain_text = (storage.endpoint.as_ref()).map(|url| url.starts_with("http://").to_string());
    // The metadata service speaks for the node. Only on GKE does it speak for a pod.
    let metadata = match has_identity(spec, Cloud::Google) {
        true => "gs",
        false => "none",
    };
    let settings = [
        ("SHEAF_STORE_METADATA", &Some(metadata.into())),
        ("SHEAF_STORE_ENDPOINT", &storage.endpoint),
        ("SHEAF_STORE_ALLOW_HTTP", &plain_text),
        ("SHEAF_STORE_REGION", &storage.region),
        ("SHEAF_STORE_CA_FILE", &ca_file),
    ];
    let settings =
        (settings.into_iter()).filter_map(|(name, set)| Some(variable(name, set.as_ref()?)));
    let needless = has_identity(spec, Cloud::Azure).then_some("AZURE_STORAGE_ACCOUNT_KEY");
    let from_secret = |&(key, optional): &(&str, bool)| {
        let selector = SecretKeySelector {
            name: storage.secret_name.clone()?,
            key: key.into(),
            optional: Some(optional || needless == Some(key)),
        };
        Some(EnvVar {
            name: key.into(),
            value: None,
            value_from: Some(EnvVarSource {
                secret_key_ref: Some(selector),
                ..EnvVarSource::default()
            }),
        })
    };
    let keys = spec.clouds().into_iter().flat_map(secret_keys);
    settings.chain(keys.filter_map(from_secret)).collect()
}

/// Each volume, and where it is mounted.
pub(super) fn volumes(spec: &VectorIndexSpec) -> Vec<(Volume, String)> {
    let claim = spec.claim_name().map(|name| {
        let volume = Volume {
            name: "data".into(),
            persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                claim_name: name.into(),
                read_only: None,
            }),
            ..Volume::default()
        };
        (volume, CLAIM_DIR.into())
    });
    let bundles = spec.storage.iter().filter_map(|s| s.ca_bundle.as_ref());
    let bundle = bundles.map(|ca| {
        let volume = Volume {
            name: "ca".into(),
            // Were it required, a pod would wait for a missing one in silence. This way the
            // worker exits, and names the file, whose path names the ConfigMap and the key.
            config_map: Some(ConfigMapVolumeSource {
                name: ca.config_map_name.clone(),
                optional: Some(true),
                ..ConfigMapVolumeSource::default()
            }),
            ..Volume::default()
        };
        (volume, ca_dir(ca))
    });
    let volumes = claim.into_iter().chain(bundle);
    volumes.chain(keys_volume(spec)).collect()
}

/// The same keys as in the environment, by which a worker sees that they have changed.
fn keys_volume(spec: &VectorIndexSpec) -> Option<(Volume, String)> {
    let item = |&(key, _): &(&str, bool)| KeyToPath {
        key: key.into(),
        path: key.into(),
        mode: None,
    };
    let keys = spec.clouds().into_iter().flat_map(secret_keys);
    let volume = Volume {
        name: "store-keys".into(),
        secret: Some(SecretVolumeSource {
            secret_name: Some(spec.storage.as_ref()?.secret_name.clone()?),
            items: Some(keys.map(item).collect()),
            optional: Some(true),
            default_mode: None,
        }),
        ..Volume::default()
    };
    Some((volume, KEYS_DIR.into()))
}

fn ca_dir(bundle: &CaBundle) -> String {
    format!("/etc/sheaf/configmaps/{}", bundle.config_map_name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::build::common::asked_labels;

    fn spec(storage: Value, account: Option<&str>) -> VectorIndexSpec {
        let worker = json!({ "serviceAccountName": account });
        from_value(json!({ "dimensions": 4, "storage": storage, "worker": worker })).unwrap()
    }

    #[test]
    fn only_a_google_identity_may_ask_the_metadata_service_and_only_azures_gets_its_label() {
        for (url, secret, account, metadata, labelled) in [
            ("s3://b", Some("keys"), None, "none", false),
            ("s3://b", None, Some("a"), "none", false),
            ("gs://b", Some("keys"), Some("a"), "none", false),
            ("gs://b", None, Some("a"), "gs", false),
            ("az://b", Some("keys"), None, "none", false),
            ("az://b", Some("keys"), Some("a"), "none", true),
        ] {
            let spec = spec(json!({ "url": url, "secretName": secret }), account);
            let expected = variable("SHEAF_STORE_METADATA", metadata);
            assert!(environment(&spec).contains(&expected), "{spec:?}");
            let labels = asked_labels(&spec);
            assert_eq!(labels.contains_key("azure.workload.identity/use"), labelled);
        }
    }
}
