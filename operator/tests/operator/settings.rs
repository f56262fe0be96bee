//! What `worker`, `service`, `apiKey` and `tls` do to the objects that an index owns.

use serde_json::{Value, json};
use sheaf_operator::{
    build::{self, Clients},
    names,
    plan::Action,
};

use crate::world::World;

pub fn pod_of(world: &mut World) -> Value {
    let planned = (world.step())
        .actions
        .into_iter()
        .find_map(|action| match action {
            Action::CreatePod(pod) => Some(pod),
            _ => None,
        });
    json!(build::pod(&world.index, &world.config, &planned.unwrap()))
}

fn pod_with(worker: Value) -> Value {
    pod_of(&mut World::new(&[&[]], json!({ "worker": worker })))
}

pub fn affinity(terms: Value) -> Value {
    let required = json!({ "nodeSelectorTerms": terms });
    json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } })
}

#[test]
fn every_setting_of_the_pods_changes_them_and_their_revision() {
    let rule = json!({ "key": "spot", "operator": "DoesNotExist" });
    let plain = pod_with(json!({}));
    for worker in [
        json!({ "resources": { "limits": { "cpu": 2 } } }),
        json!({ "affinity": affinity(json!([{ "matchExpressions": [rule] }])) }),
        json!({ "priorityClassName": "high" }),
        json!({ "runtimeClassName": "kata" }),
        json!({ "serviceAccountName": "reader" }),
        json!({ "labels": { "team": "ml" } }),
        json!({ "annotations": { "prometheus.io/scrape": "false" } }),
    ] {
        let mut pod = pod_with(worker.clone());
        let revision = &mut pod["metadata"]["annotations"][names::REVISION_ANNOTATION];
        let old = &plain["metadata"]["annotations"][names::REVISION_ANNOTATION];
        assert_ne!(std::mem::replace(revision, old.clone()), *old, "{worker}");
        assert_ne!(pod, plain, "{worker}");
        assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    }
}

#[test]
fn routing_reaches_the_workers_and_its_defaults_change_no_pod() {
    let pod = |spec| pod_of(&mut World::new(&[&[]], spec));
    let spelled_out = json!({ "routing": { "policy": "Soonest", "hedgePercent": 5 } });
    assert_eq!(pod(spelled_out), pod(json!({})));
    let other = pod(json!({ "routing": { "policy": "RoundRobin", "hedgePercent": 0 } }));
    let arguments = other["spec"]["containers"][0]["args"].as_array().unwrap();
    for flag in ["--routing=round-robin", "--hedge-percent=0"] {
        assert!(arguments.contains(&json!(flag)), "{arguments:?}");
    }
}

#[test]
fn a_request_replaces_the_models_and_a_limit_caps_it() {
    let (requests, limits) = (json!({ "cpu": "1.5" }), json!({ "memory": "512Mi" }));
    let pod = pod_with(json!({ "resources": { "requests": requests, "limits": limits } }));
    let resources = &pod["spec"]["containers"][0]["resources"];
    assert_eq!(resources["requests"]["cpu"], "1500m");
    assert_eq!(resources["requests"]["memory"], "512Mi");
    assert_eq!(resources["limits"], limits);
}

#[test]
fn a_service_loses_what_the_spec_no_longer_sets_and_keeps_what_others_set() {
    let settings = json!({ "type": "LoadBalancer", "annotations": { "team": "ml" } });
    let mut world = World::new(&[&[]], json!({ "service": settings }));
    let mut service = build::service(&world.index);
    let annotations = service.metadata.annotations.as_mut().unwrap();
    annotations.insert("cloud.google.com/neg".into(), "{}".into());
    assert_eq!(build::service_patch(&world.index, &service), None);

    world.index.spec.service = Default::default();
    let annotations = json!({ "team": null, names::APPLIED_ANNOTATION: null });
    let patch =
        json!({ "metadata": { "annotations": annotations }, "spec": { "type": "ClusterIP" } });
    assert_eq!(build::service_patch(&world.index, &service), Some(patch));
}

#[test]
fn the_network_policy_never_opens_the_peer_port_to_all() {
    let index = &World::new(&[&[]], json!({})).index;
    let rules =
        |clients| json!(build::network_policy(index, "sheaf", clients))["spec"]["ingress"].take();
    let workers = json!({ "matchLabels": build::service(index).spec.unwrap().selector });
    let operator = json!({
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "sheaf" } },
        "podSelector": { "matchLabels": { names::APP_LABEL.0: "sheaf", names::COMPONENT_LABEL: "operator" } },
    });
    let port = |number| json!({ "port": number, "protocol": "TCP" });
    let peers = json!({ "ports": [port(6335)], "from": [{ "podSelector": workers }, operator] });
    assert_eq!(rules(Clients::None), json!([peers]));
    let open = json!({ "ports": [port(6333), port(6334), port(9090)] });
    assert_eq!(rules(Clients::Any), json!([peers, open]));
}

#[test]
fn a_service_gains_the_grpc_port_and_its_protocols_follow_tls() {
    let mut world = World::new(&[&[]], json!({}));
    let mut service = build::service(&world.index);
    let patched_ports = |world: &World, service: &_| {
        let patch = build::service_patch(&world.index, service).unwrap();
        let ports = patch["spec"]["ports"].as_array().unwrap().iter();
        json!(Vec::from_iter(
            ports.map(|it| [&it["port"], &it["appProtocol"]])
        ))
    };
    world.edit(json!({ "tls": { "secretName": "cert" } }));
    let secure = json!([[6333, "https"], [6334, null]]);
    assert_eq!(patched_ports(&world, &service), secure);

    world.index.spec.tls = None;
    service.spec.as_mut().unwrap().ports.as_mut().unwrap().pop();
    let plain = json!([[6333, "http"], [6334, "kubernetes.io/h2c"]]);
    assert_eq!(patched_ports(&world, &service), plain);
}

#[test]
fn only_the_certificate_and_its_key_leave_the_tls_secret_and_probes_stay_plain() {
    let pod = |spec| pod_of(&mut World::new(&[&[]], spec));
    let (plain, secure) = (
        pod(json!({})),
        pod(json!({ "tls": { "secretName": "cert" } })),
    );
    let revision = |pod: &Value| pod["metadata"]["annotations"][names::REVISION_ANNOTATION].clone();
    assert_ne!(revision(&plain), revision(&secure));

    let last = |list: &Value| list.as_array().unwrap().last().unwrap().clone();
    let items = ["tls.crt", "tls.key"].map(|key| json!({ "key": key, "path": key }));
    let secret = json!({ "secretName": "cert", "items": items, "optional": true });
    assert_eq!(last(&secure["spec"]["volumes"])["secret"], secret);
    let container = &secure["spec"]["containers"][0];
    let mount = last(&container["volumeMounts"]);
    let folder = mount["mountPath"].as_str().unwrap();
    let flags = [
        json!(format!("--tls-cert={folder}/tls.crt")),
        json!(format!("--tls-key={folder}/tls.key")),
    ];
    assert!(container["args"].as_array().unwrap().ends_with(&flags));
    for probe in ["readinessProbe", "livenessProbe"] {
        assert_eq!(container[probe]["httpGet"]["port"], "metrics");
    }
}
