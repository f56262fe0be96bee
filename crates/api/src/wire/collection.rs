//! Creating a collection, and describing one.

use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json, value::RawValue};
use sheaf_core::{Metric, VectorSpec};

use super::{
    shapes::{Unsupported, check_mode, named_vector},
    tuning,
};
use crate::{CollectionInfo, reply::Failure};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some fields are only checked")]
pub struct Create {
    vectors: Vectors,
    sharding_method: Option<String>,

    shard_number: Option<NonZeroU32>,
    replication_factor: Option<NonZeroU32>,
    write_consistency_factor: Option<NonZeroU32>,
    on_disk_payload: Option<bool>,
    payload: Option<tuning::Storage>,
    id_tracker: Option<tuning::Storage>,
    rescoring_strategy: Option<String>,
    hnsw_config: Option<tuning::Hnsw>,
    optimizers_config: Option<tuning::Optimizers>,
    quantization_config: Option<tuning::Quantization>,
    wal_config: Option<tuning::Wal>,

    sparse_vectors: Option<Unsupported>,
    strict_mode_config: Option<Unsupported>,
    metadata: Option<Unsupported>,
    init_from: Option<Unsupported>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `size` and `distance`"
)]
#[expect(dead_code, reason = "some fields are only checked")]
struct VectorParams {
    size: usize,
    distance: Metric,
    datatype: Option<String>,

    on_disk: Option<bool>,
    memory: Option<tuning::Memory>,
    hnsw_config: Option<tuning::Hnsw>,
    quantization_config: Option<tuning::Quantization>,

    multivector_config: Option<Unsupported>,
}

impl Create {
    pub fn into_spec(self) -> Result<VectorSpec, Failure> {
        let Vectors(vectors) = self.vectors;
        let datatype = vectors.datatype.as_deref();
        check_mode("vectors.datatype", datatype, &["float32", "float16"])?;
        check_mode(
            "sharding_method",
            self.sharding_method.as_deref(),
            &["auto"],
        )?;
        VectorSpec::new(vectors.size, vectors.distance)
            .map_err(|error| Failure::out_of_range(error.context("vectors.size")))
    }
}

/// The parameters themselves, or a map from vectors' names to theirs.
struct Vectors(VectorParams);

impl<'de> Deserialize<'de> for Vectors {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Only the values tell the two forms apart, so this small field is buffered.
        const MAX_BYTES: usize = 64 << 10;

        let text = Box::<RawValue>::deserialize(deserializer)?;
        if text.get().len() > MAX_BYTES {
            return Err(de::Error::custom(format!("the limit is {MAX_BYTES} bytes")));
        }
        let value: Value = serde_json::from_str(text.get()).map_err(de::Error::custom)?;
        let members = value.as_object();
        let params = match members.filter(|members| members.values().all(Value::is_object)) {
            None => &value,
            Some(by_name) => match by_name.keys().find(|name| !name.is_empty()) {
                Some(name) => return Err(named_vector(name)),
                None => by_name.get("").ok_or_else(|| {
                    de::Error::custom("collections without a dense vector are not supported")
                })?,
            },
        };
        let params = serde_path_to_error::deserialize(params);
        params
            .map(Self)
            .map_err(|error| match error.path().iter().len() {
                0 => de::Error::custom(error.inner()),
                _ => de::Error::custom(error),
            })
    }
}

/// The answer to "get collection".
pub fn describe(info: CollectionInfo, points: u64) -> Value {
    json!({
        "status": "green",
        "optimizer_status": "ok",
        "points_count": points,
        "payload_schema": {},
        // Clients require the rest. Zeros say that there is no graph, segment or optimizer.
        "indexed_vectors_count": 0,
        "segments_count": 0,
        "config": {
            "params": {
                "vectors": {"size": info.spec.dimensions, "distance": info.spec.metric},
                "shard_number": info.shards,
                "replication_factor": info.replicas,
                "write_consistency_factor": 1,
                "on_disk_payload": true,
            },
            "hnsw_config": {"m": 0, "ef_construct": 0, "full_scan_threshold": 0},
            "optimizer_config": {
                "deleted_threshold": 0.0,
                "vacuum_min_vector_number": 0,
                "default_segment_number": 0,
                "flush_interval_sec": 0,
            },
            "wal_config": {"wal_capacity_mb": 0, "wal_segments_ahead": 0},
        },
    })
}
