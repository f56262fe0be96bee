//! Stored indexes of each format version, which every later release must open. Never rewrite one.

use std::{fs, path::Path};

use object_store::ObjectStoreExt;
use prost::Message;
use sheaf_core::*;
use sheaf_proto::v1::{Entry, Member, Operation, operation::Kind};
use sheaf_store::Source;

use crate::cluster::*;

const UUID: &str = "936da01f-9abd-4d9d-80c7-02af85c822a8";

async fn stored(name: &str) -> Cluster {
    let (cluster, root) = (
        Cluster::new(),
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/stored")
            .join(name),
    );
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|file| file.unwrap().path())
        {
            if path.is_dir() {
                folders.push(path);
                continue;
            }
            let key = path.strip_prefix(&root).unwrap().to_str().unwrap().into();
            cluster
                .bucket
                .put(&key, fs::read(&path).unwrap().into())
                .await
                .unwrap();
        }
    }
    cluster
}

/// It was written by two workers, and holds every kind of operation.
#[tokio::test(start_paused = true)]
async fn a_log_of_format_1_opens_whole_and_stays_so_through_its_first_checkpoint() {
    let mut cluster = stored("format-1").await.without_retention();
    for number in 0..2 {
        cluster.start(number).ready(2).await.unwrap();
    }

    holds_the_stored_points(&cluster).await;
    cluster.worker(0).tidy().await.unwrap();
    assert_eq!(cluster.objects("log/00000000000000000001").await, []);
    for number in 0..2 {
        cluster.restart(number).await;
    }
    holds_the_stored_points(&cluster).await;
}

/// It is the index of format 1, carried on: it has every kind of object, tombstones, a split slice,
/// a takeover and a tail with a bulk load.
#[tokio::test(start_paused = true)]
async fn an_index_of_format_2_opens_whole_and_so_does_its_snapshot() {
    let mut cluster = stored("format-2").await;
    cluster.settings.claim.owner = "second".into();
    for number in 0..2 {
        cluster.start(number).ready(2).await.unwrap();
    }
    holds_the_stored_points(&cluster).await;
    let found = cluster
        .via(0)
        .retrieve(DOCS, ids(10..100), EVERYTHING)
        .await
        .unwrap();
    assert_eq!(found, [listed(13..50, 2), listed(50..60, 3)].concat());

    let mut copy = Cluster::new();
    copy.settings.source = Some(Source {
        store: cluster.store(),
        snapshot: "kept".into(),
        rename: None,
    });
    let copy = copy.with_workers(1).await;
    holds_the_stored_points(&copy).await;
    assert_eq!(copy.via(0).count(DOCS).await, Ok(4));
}

#[tokio::test(start_paused = true)]
async fn the_format_switches_only_when_every_member_reads_the_new_one() {
    let mut cluster = stored("format-1").await;
    // The primary is marked out at once. This other one counts until a push to it has failed.
    let old = Member {
        worker: "old".into(),
        ..Member::default()
    };
    let operations = vec![Operation {
        kind: Some(Kind::Join(old)),
    }];
    let (store, before) = (cluster.store(), cluster.last_slot().await + 1);
    let record = store.record(1, Entry { operations }.encode_to_vec().into());
    store.commit(before, &record).await.unwrap();
    cluster.start(2).joined().await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let slots = before + 1..=cluster.last_slot().await;
    let records = cluster
        .store()
        .read_slots(slots)
        .await
        .unwrap()
        .unwrap()
        .records;
    let versions = Vec::from_iter(records.iter().map(|(_, record)| record.version));
    assert_eq!((versions[0], versions[versions.len() - 1]), (1, 2));
}

async fn holds_the_stored_points(cluster: &Cluster) {
    let index = cluster.via(0);
    assert_eq!(index.collections().await.unwrap(), ["docs", "unit"]);
    let found = index.retrieve(DOCS, ids(0..10), EVERYTHING).await.unwrap();
    assert_eq!(found, [point(0, 0), point(1, 1), point(3, 0), point(5, 0)]);
    let id = PointId::parse_uuid(UUID).unwrap();
    let unit = Point {
        id,
        vector: Some(vec![0.6, -0.8]),
        payload: Some(Payload::new()),
    };
    assert_eq!(
        index.retrieve("unit", vec![id], EVERYTHING).await,
        Ok(vec![unit])
    );
    assert!(cluster.processes[&0].worker.has_loaded(DOCS, "docs.jsonl"));
}
