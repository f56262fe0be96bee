//! The manifests in `bench/deploy`, as far as they can be checked with no cloud and no cluster.

use k8s_openapi::api::{batch::v1::Job, core::v1::Container};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use sheaf_bench::Command;

use crate::parse;

/// A field that Kubernetes does not know would be lost on the way.
fn assert_is<T: Serialize + DeserializeOwned>(manifest: &Value) {
    let typed: T = serde_json::from_value(manifest.clone()).unwrap();
    assert_eq!(&serde_json::to_value(typed).unwrap(), manifest);
}

#[test]
fn each_manifest_gives_the_service_a_gpu_and_flags_that_it_takes() {
    let [job, cloud_run]: [Value; 2] = [
        include_str!("../../../../bench/deploy/job.yaml"),
        include_str!("../../../../bench/deploy/cloud-run.yaml"),
    ]
    .map(|text| serde_saphyr::from_str(text).unwrap());
    assert_is::<Job>(&job);
    for manifest in [job, cloud_run] {
        let container = &manifest["spec"]["template"]["spec"]["containers"][0];
        assert_is::<Container>(container);
        assert_eq!(container["resources"]["limits"]["nvidia.com/gpu"], "1");
        let words: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        assert_eq!(words[0], "bench");
        assert!(matches!(
            parse(&words[1..].join(" ")),
            Ok(Command::Serve(_))
        ));
    }
}
