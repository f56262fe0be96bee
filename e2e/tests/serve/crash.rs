//! `kill -9` among concurrent writers loses no acknowledged write and tears no batch, while
//! checkpoints, compaction and garbage collection run.

use std::{collections::BTreeMap, ops::Range, path::Path};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sheaf_e2e::{
    client::{Client, Point, Refusal},
    model::{Model, random_points, random_vectors},
    wait,
};
use tokio::sync::watch;

use crate::{
    minio::{BUCKET, Minio},
    program::{DEADLINE, FIRST_ENTRY, Sandbox, effort},
};

const WRITERS: u64 = 6;
const IDS_PER_WRITER: u64 = 50;
/// Enough for nearly every batch to span all the workers.
const BATCH_POINTS: usize = 12;
const DIMENSIONS: usize = 8;

type Held = BTreeMap<u64, Point>;

/// Writes to ids of its own, one request at a time. After a crash they can then be in two states
/// only: with or without the request that got no answer.
struct Writer {
    ids: Range<u64>,
    rng: StdRng,
    acknowledged: Held,
    attempted: Held,
}

impl Writer {
    fn new(number: u64) -> Self {
        Self {
            ids: number * IDS_PER_WRITER..(number + 1) * IDS_PER_WRITER,
            rng: StdRng::seed_from_u64(number),
            acknowledged: Held::new(),
            attempted: Held::new(),
        }
    }

    async fn write_until_cut_off(
        &mut self,
        client: &Client,
        acks: &watch::Sender<u32>,
    ) -> Result<()> {
        loop {
            let ids = (0..BATCH_POINTS).map(|_| self.rng.random_range(self.ids.clone()));
            let ids: Vec<u64> = ids.collect();
            let outcome = if self.rng.random_bool(0.25) {
                self.attempted.retain(|id, _| !ids.contains(id));
                client.delete("docs", &ids).await
            } else {
                let points = random_points(self.rng.random(), ids, DIMENSIONS);
                self.attempted
                    .extend(points.iter().map(|point| (point.id, point.clone())));
                client.upsert("docs", &points).await
            };
            match outcome {
                Ok(()) => self.acknowledged = self.attempted.clone(),
                Err(error) if Refusal::status_of(&error) == Some(429) => {
                    self.attempted = self.acknowledged.clone();
                    continue;
                }
                Err(error) if error.is::<Refusal>() => return Err(error),
                Err(_) => return Ok(()),
            }
            acks.send_modify(|acks| *acks += 1);
        }
    }

    async fn recover(&mut self, client: &Client) -> Result<Vec<Point>> {
        let points = client
            .retrieve("docs", &Vec::from_iter(self.ids.clone()))
            .await?;
        let held: Held = points
            .iter()
            .map(|point| (point.id, point.clone()))
            .collect();
        let differing = |state: &Held| -> Vec<u64> {
            self.ids
                .clone()
                .filter(|id| held.get(id) != state.get(id))
                .collect()
        };
        ensure!(
            held == self.acknowledged || held == self.attempted,
            "ids {:?} differ from the last acknowledged state, and {:?} from the attempted one",
            differing(&self.acknowledged),
            differing(&self.attempted),
        );
        (self.acknowledged, self.attempted) = (held.clone(), held);
        Ok(points)
    }
}

/// `files` is where the objects of `data` show as files.
async fn crash_again_and_again(sandbox: &Sandbox, data: &str, files: &Path) -> Result<()> {
    sandbox.manifest(&format!("dimensions: {DIMENSIONS}, metric: Euclid"))?;
    let arguments = format!(
        "-f index.yaml --data {data} --workers 2 --replicas 2 --device cpu \
         --retention 0 --checkpoint-entries 8"
    );
    let mut writers: Vec<Writer> = (0..WRITERS).map(Writer::new).collect();
    let mut moments = StdRng::seed_from_u64(9);
    let mut server = sandbox.serve(&arguments).await?;
    assert!(files.join(FIRST_ENTRY).exists());
    for crash in 0..effort(5, 40) {
        let (acks, mut seen) = watch::channel(0);
        let moment = moments.random_range(1..40);
        let kill = async {
            seen.wait_for(|&acks| acks >= moment).await?;
            if crash == 2 {
                wait::until("garbage to be collected", DEADLINE, async || {
                    ensure!(!files.join(FIRST_ENTRY).exists(), "the log is whole");
                    Ok(())
                })
                .await?;
            }
            server.process.kill().await
        };
        let writing = async {
            let all = writers
                .iter_mut()
                .map(|w| w.write_until_cut_off(&server.client, &acks));
            try_join_all(all).await?;
            ensure!(*acks.borrow() >= moment, "the server died by itself");
            Ok(())
        };
        tokio::try_join!(kill, writing)?;

        server = sandbox.serve(&arguments).await?;
        let mut model = Model::new("Euclid");
        for writer in &mut writers {
            model.upsert(&writer.recover(&server.client).await?);
        }
        ensure!(!model.points.is_empty(), "nothing was written");
        let queries = random_vectors(crash, 3, DIMENSIONS);
        model.verify(&server.client, "docs", &queries, 10).await?;
    }
    Ok(())
}

#[tokio::test]
async fn in_a_folder_every_acknowledged_batch_survives_whole() -> Result<()> {
    let sandbox = Sandbox::new()?;
    crash_again_and_again(&sandbox, "data", &sandbox.path("data")).await
}

#[tokio::test]
async fn on_s3_every_acknowledged_batch_survives_whole() -> Result<()> {
    let (minio, mut sandbox) = (Minio::start().await?, Sandbox::new()?);
    sandbox.environment.extend(minio.environment());
    let data = format!("s3://{BUCKET}/some/prefix");
    crash_again_and_again(&sandbox, &data, &minio.files("some/prefix")).await
}
