//! The manifests that are accepted and refused, and the schemas' own promises.

use kube::CustomResourceExt;
use serde_json::{Value, json};
use sheaf_core::{
    IndexKind, Indexing, Metric, Quantization, Wiring,
    limits::{MAX_HNSW_DIMENSIONS, MAX_IVF_DIMENSIONS},
};
use sheaf_crds::{Device, GpuNode, VectorIndex};

const HEAD: &str = "apiVersion: sheaf.dev/v1alpha1\nkind: VectorIndex\nmetadata: {name: docs}\n";

fn with_spec(fields: &str) -> Result<VectorIndex, String> {
    let text = format!("{HEAD}spec: {{{fields}}}");
    VectorIndex::from_yaml(&text).map_err(|error| error.to_string())
}

fn schema<K: CustomResourceExt>() -> Value {
    json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

/// `schema` and every schema under it, each with its path.
fn walk<'a>(path: String, schema: &'a Value, found: &mut Vec<(String, &'a Value)>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        walk(format!("{path}/{name}"), field, found);
    }
    if let Some(items) = schema.get("items") {
        walk(format!("{path}/0"), items, found);
    }
    found.push((path, schema));
}

fn integers(schema: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    walk(String::new(), schema, &mut found);
    found.retain(|(_, field)| field["type"] == "integer");
    found
}

#[test]
fn dimensions_alone_are_enough() {
    let spec = with_spec("dimensions: 768").unwrap().spec;
    assert_eq!((spec.metric, spec.device), (Metric::Cosine, Device::Auto));
    assert_eq!((spec.capacity, spec.shards), (100_000, 256));
    let demand = spec.demand();
    assert_eq!((demand.min_workers, demand.max_workers), (1, 16));
}

#[test]
fn the_index_field_has_the_names_defaults_and_bounds_of_workers() {
    let indexing = |fields: &str| with_spec(fields).map(|index| index.spec.index.indexing());
    assert_eq!(indexing("dimensions: 4"), Ok(Indexing::default()));
    for quantization in Quantization::ALL {
        let index = format!("type: IVF, quantization: {quantization}, targetRecall: 1");
        let expected = Indexing {
            kind: IndexKind::Ivf,
            quantization: Some(quantization),
            target_recall: 1.0,
            ..Indexing::default()
        };
        let fields = format!("dimensions: {MAX_IVF_DIMENSIONS}, index: {{{index}}}");
        assert_eq!(indexing(&fields), Ok(expected));
    }
    let wide = format!("dimensions: {}", MAX_IVF_DIMENSIONS + 1);
    assert!(indexing(&wide).is_ok());
    let refusal = indexing(&format!("{wide}, index: {{type: IVF}}")).unwrap_err();
    assert!(refusal.contains("up to 8192 dimensions"), "{refusal}");

    let spec = &schema::<VectorIndex>()["properties"]["spec"];
    let rule = format!("self.dimensions <= {MAX_IVF_DIMENSIONS}");
    assert!(spec["x-kubernetes-validations"].to_string().contains(&rule));
    // What the API server adds must be readable by the operator that an upgrade replaces.
    let index = &spec["properties"]["index"];
    assert_eq!(index["default"], json!({ "type": "Auto" }));
    let recall = &index["properties"]["targetRecall"];
    assert_eq!([&recall["minimum"], &recall["maximum"]], [0.5, 1.0]);
    assert!(
        recall["default"].is_null() && index["properties"]["quantization"]["default"].is_null()
    );
}

#[test]
fn graphs_have_the_defaults_and_bounds_of_workers() {
    let indexing = |dimensions: usize, index: &str| {
        let fields = format!("dimensions: {dimensions}, index: {{{index}}}");
        with_spec(&fields).map(|index| index.spec.index.indexing())
    };
    let plain = indexing(MAX_HNSW_DIMENSIONS, "type: HNSW, quantization: INT8").unwrap();
    assert_eq!(plain.check(MAX_HNSW_DIMENSIONS), Ok(()));
    assert_eq!(plain.kind, IndexKind::Hnsw);
    assert_eq!(plain.graphs(), Wiring::default());
    for kind in ["Auto", "HNSW"] {
        let wired = indexing(4, &format!("type: {kind}, m: 24, efConstruction: 300")).unwrap();
        assert_eq!(wired.graphs().to_string(), "m 24, efConstruction 300");
    }
    let refusal = indexing(MAX_HNSW_DIMENSIONS + 1, "type: HNSW").unwrap_err();
    assert!(refusal.contains("HNSW takes up to 8192"), "{refusal}");

    let spec = &schema::<VectorIndex>()["properties"]["spec"];
    let rule = format!("'HNSW' || self.dimensions <= {MAX_HNSW_DIMENSIONS}");
    assert!(spec["x-kubernetes-validations"].to_string().contains(&rule));
    let Wiring { m, ef_construction } = Wiring::default();
    for (name, default) in [("m", m), ("efConstruction", ef_construction)] {
        let field = &spec["properties"]["index"]["properties"][name];
        let told = field["description"].as_str().unwrap();
        assert!(told.ends_with(&format!("default is {default}.")), "{told}");
        assert!(field["default"].is_null());
    }
}

#[test]
fn the_index_is_found_among_other_documents() {
    let index = format!("{HEAD}spec: {{dimensions: 4}}\n");
    let read = |text: String| VectorIndex::from_yaml(&text).map_err(|error| error.to_string());
    let found = read(format!("kind: Secret\n---\n{index}---\n")).unwrap();
    assert_eq!(found.spec.dimensions, 4);
    let refused = |text| read(text).unwrap_err();
    assert!(refused(format!("{index}---\n{index}")).ends_with(r#""VectorIndex", "VectorIndex"]"#));
    assert!(refused(String::new()).ends_with("found are []"));
    assert!(refused("- a list".into()).ends_with("found are []"));
    assert!(refused(index.to_lowercase()).ends_with(r#"["vectorindex"]"#));
    assert!(refused("{".into()).contains("invalid YAML"));
    assert!(refused(index.replace("v1alpha1", "v2")).contains("sheaf.dev/v2"));
    assert!(refused(index.replace("docs", "My_Docs")).contains("metadata.name"));
    assert!(refused(format!("{index}sepc: 1")).contains("sepc"));
}

#[test]
fn what_is_unsupported_or_unknown_is_refused_by_name() {
    for (fields, named) in [
        ("metric: Hamming", "spec.metric: unknown variant `Hamming`"),
        ("device: gpu", "spec.device: unknown variant `gpu`"),
        ("replicas: 2, placement: {maxWorkers: 129}", "exceed 256"),
        ("replication: Quorum", "`Quorum`"),
        ("snapshots: {schedule: nightly}", "schedule: `nightly`"),
        ("index: {type: LSH}", "index.type: unknown variant `LSH`"),
        ("index: {type: HNSW, quantization: PQ}", "codes, not PQ"),
        ("index: {type: IVF, m: 16}", "index.m: it is for HNSW"),
        (
            "index: {type: Flat, efConstruction: 64}",
            "index.efConstruction: it is for HNSW, and the type is Flat",
        ),
        ("index: {m: 0}", "index.m: 0 is not between 4 and 64"),
        ("index: {quantization: OPQ}", "unknown variant `OPQ`"),
        ("index: {type: Flat, quantization: PQ}", "PQ is for IVF"),
        ("index: {targetRecall: 95}", "targetRecall: 95 is not"),
        ("index: {targetRecall: 0.49}", "between 0.5 and 1"),
        ("index: {nprobe: 8}", "`nprobe`"),
        ("placement: {strategy: Random}", "`Random`"),
        ("replicas: 0", "spec.replicas: 0 runs no worker"),
        ("placement: {minWorkers: 17}", "exceeds maxWorkers"),
        ("shards: 2, placement: {minWorkers: 3}", "exceeds shards"),
        ("storage: {url: 'ftp://host/docs'}", "`ftp://host/docs`"),
        ("storage: {url: 's3://b/../c'}", "spec.storage.url"),
        ("storage: {url: 's3://'}", "spec.storage.url"),
        ("storage: {url: 's3://b/$(POD_IP)'}", "spec.storage.url"),
        ("storage: {claimName: a, url: 's3://b'}", "either url or"),
        (
            "storage: {claimName: a, secretName: b}",
            "secretName: it is for",
        ),
        (
            "storage: {url: 'gs://b', region: north}",
            "region: it is for s3",
        ),
        (
            "storage: {url: 's3://b', endpoint: host}",
            "endpoint: expected",
        ),
        ("storage: {takeOverFrom: ''}", "takeOverFrom"),
        (
            "storage: {url: 's3://b', endpoint: 'http://h'}, source: {url: 'gs://b/snapshots/a'}",
            "another kind of store",
        ),
        ("source: {url: 'https://host/x.csv'}", "spec.source.url"),
        ("source: {url: 's3://bucket/../x'}", "spec.source.url"),
        ("source: {url: 's3://bucket/*.npy'}", "patterns are not"),
        ("source: {url: a, revision: 1.10}", "in quotes"),
        ("source: {url: a, revision: ''}", "spec.source.revision"),
        (r#"source: {url: a, idColumn: "a\0"}"#, "source.idColumn"),
        ("source: {url: a, vectorColumn: ''}", "source.vectorColumn"),
        ("worker: {gpuMemory: 24GB}", "spec.worker.gpuMemory: `24GB`"),
        ("worker: {hostNetwork: true}", "`hostNetwork`"),
        ("capacity: -1", "spec.capacity"),
        ("capacty: 1", "`capacty`"),
    ] {
        let refusal = with_spec(&format!("dimensions: 4, {fields}")).unwrap_err();
        assert!(refusal.contains(named), "{fields}: {refusal}");
    }
    assert!(with_spec("").unwrap_err().contains("`dimensions`"));
}

#[test]
fn a_cluster_needs_a_place_for_the_data_and_keys_for_each_bucket() {
    let check = |fields: &str| {
        let spec = with_spec(&format!("dimensions: 4, {fields}")).unwrap().spec;
        spec.check_for_cluster().map_err(|error| error.to_string())
    };
    let snapshot = "source: {url: 'az://box/docs/snapshots/monday'}";
    assert_eq!(check("storage: {claimName: data}"), Ok(()));
    let both = format!("storage: {{url: 'gs://my_bucket', secretName: keys}}, {snapshot}");
    assert_eq!(check(&both), Ok(()));
    for (fields, named) in [
        ("storage: {retentionSeconds: 5}", "url or claimName"),
        ("storage: {url: 's3://b'}", "secretName"),
        (
            &format!("storage: {{claimName: a}}, {snapshot}"),
            "secretName",
        ),
        (
            "storage: {claimName: a}, source: {url: a.jsonl}",
            "`a.jsonl`",
        ),
        (
            "storage: {claimName: a}, source: {url: 'file:///etc/sheaf', revision: 1}",
            "only what lies in a bucket",
        ),
        (
            "storage: {claimName: a}, tls: {secretName: other/cert}",
            "spec.tls.secretName",
        ),
    ] {
        assert!(check(fields).unwrap_err().contains(named), "{fields}");
    }
}

#[test]
fn a_source_is_a_snapshot_by_its_url_unless_another_field_is_set() {
    let source = |fields: &str| {
        let spec = with_spec(&format!("dimensions: 4, source: {{{fields}}}")).unwrap();
        spec.spec.source.unwrap()
    };
    for (fields, is_snapshot) in [
        ("url: 's3://b/docs/snapshots/monday/'", true),
        ("url: data/snapshots/monday", true),
        ("url: 's3://b/snapshots/monday', revision: a", false),
        ("url: 's3://b/snapshots/monday', idColumn: ''", false),
        ("url: 's3://b/snapshots/monday/a.npy'", false),
        ("url: 's3://snapshots/monday'", false),
        ("url: 's3://b/day=1/caf\u{e9} au lait.csv'", false),
    ] {
        assert_eq!(source(fields).is_snapshot(), is_snapshot, "{fields}");
    }
    assert_eq!(
        source("url: a, revision: 2"),
        source("url: a, revision: '2'")
    );
}

#[test]
fn every_integer_is_bounded_so_that_what_is_admitted_can_be_read() {
    for schema in [schema::<VectorIndex>(), schema::<GpuNode>()] {
        let integers = integers(&schema);
        assert!(integers.len() >= 5);
        for (path, field) in integers {
            // A condition is Kubernetes' own type, whose `i64` takes any integer.
            let bounded = field["minimum"].is_number() && field["maximum"].is_number();
            assert!(bounded || path.contains("/conditions/"), "{path}");
        }
    }
}

#[test]
fn a_manifest_has_the_bounds_of_the_schema() {
    let widest = "dimensions: 4, storage: {}, snapshots: {schedule: '@daily'}, \
                  index: {m: 16, efConstruction: 100}, routing: {}";
    let mut valid = json!(with_spec(widest).unwrap());
    let preferred = |field: &str, term: Value| json!({ "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 1, field: term }] });
    let nodes = json!({ "matchExpressions": [{ "key": "a", "operator": "Exists" }] });
    let pods = preferred(
        "podAffinityTerm",
        json!({ "labelSelector": {}, "topologyKey": "a" }),
    );
    valid["spec"]["worker"]["affinity"] = json!({
        "nodeAffinity": preferred("preference", nodes),
        "podAffinity": pods,
        "podAntiAffinity": pods,
    });
    let schema = schema::<VectorIndex>();
    let mut checked = 0;
    for (path, field) in integers(&schema) {
        if !path.starts_with("/spec/") {
            continue;
        }
        let accepts = |value: f64| {
            let mut manifest = valid.clone();
            if path.ends_with("minWorkers") {
                manifest["spec"]["placement"]["maxWorkers"] = json!(256);
            }
            *manifest.pointer_mut(&path).unwrap() = json!(value as i64);
            VectorIndex::from_yaml(&manifest.to_string()).is_ok()
        };
        let bound = |name: &str| field[name].as_f64().unwrap();
        let (least, most) = (bound("minimum"), bound("maximum"));
        let verdicts = [least - 1.0, least, most, most + 1.0].map(accepts);
        // Only a cluster can run no replica.
        let takes_least = path != "/spec/replicas";
        assert_eq!(verdicts, [false, takes_least, true, false], "{path}");
        checked += 1;
    }
    assert_eq!(checked, 16);
}

#[test]
fn what_no_pod_could_be_made_of_is_refused_before_one_is_replaced() {
    let check = |fields: &str| {
        let spec = with_spec(&format!("dimensions: 4, {fields}"))?.spec;
        spec.check_for_cluster().map_err(|error| error.to_string())
    };
    let rule = |rule: &str| {
        let terms = format!("{{nodeSelectorTerms: [{{matchExpressions: [{rule}]}}]}}");
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
        )
    };
    let apart = |selector: &str| {
        let terms = format!("[{{topologyKey: zone, labelSelector: {selector}}}]");
        format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}"
        )
    };
    for (worker, cause) in [
        ("labels: {sheaf.dev/index: other}", "the operator's own"),
        ("labels: {app.kubernetes.io/component: agent}", "own"),
        ("annotations: {sheaf.dev/revision: a}", "the operator's own"),
        ("labels: {team: 'a b'}", "`a b` is not a label's value"),
        ("annotations: {Example.com/a: b}", "is not a key"),
        ("nodeSelector: {a/b/c: d}", "is not a key"),
        ("resources: {limits: {nvidia.com/gpu: 8}}", "nvidia.com/gpu"),
        ("resources: {limits: {cpu: 2Gi}}", "number of cores"),
        (
            "resources: {requests: {cpu: 2}, limits: {cpu: 1999m}}",
            "cpu",
        ),
        (&apart("{}, namespaces: [other]"), "`namespaces`"),
        (&apart("{}, namespaceSelector: {}"), "`namespaceSelector`"),
        (&apart("{}, matchLabelKeys: [a]"), "`matchLabelKeys`"),
        (&apart("{matchLabels: {a: 'b c'}}"), "`b c`"),
        (
            &apart("{matchExpressions: [{key: a, operator: Lt, values: ['1']}]}"),
            "is for nodes",
        ),
        (&rule("{key: a, operator: In}"), "In on `a`"),
        (&rule("{key: a, operator: Gt, values: [b]}"), "Gt on `a`"),
    ] {
        let why = check(&format!("storage: {{claimName: c}}, worker: {{{worker}}}")).unwrap_err();
        assert!(why.contains(cause), "{why}");
    }

    let as_account = |storage: &str| {
        let worker = "worker: {serviceAccountName: a, labels: {example.com/team: ''}}";
        check(&format!("storage: {{{storage}}}, {worker}"))
    };
    assert_eq!(as_account("url: 's3://b/p'"), Ok(()));
    for (storage, cause) in [
        ("url: 'az://b/p'", "secretName"),
        ("url: 'gs://b/p', endpoint: 'http://127.0.0.1:1'", "tokens"),
    ] {
        assert!(as_account(storage).unwrap_err().contains(cause));
    }
}
