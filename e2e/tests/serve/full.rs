//! A full disk refuses upserts with 507, lets deletes and reads through, and recovers.

use anyhow::{Context, Result, bail};
use serde_json::json;
use sheaf_e2e::{
    client::{Point, Refusal},
    model::{Model, random_points, random_vectors},
    wait,
};

use crate::{
    disk::SmallDisk,
    minio::{BUCKET, Minio},
    program::{DEADLINE, Sandbox, Server, effort},
};

const DISK_MIB: u64 = 16;
const BATCH_POINTS: u64 = 8;
const PAYLOAD_BYTES: usize = 32 << 10;
/// More than any disk here holds.
const MAX_BATCHES: u64 = 600;

/// A server, and what it has acknowledged.
struct Filling {
    sandbox: Sandbox,
    arguments: String,
    server: Server,
    model: Model,
    batches: u64,
}

impl Filling {
    async fn start(sandbox: Sandbox, arguments: &str) -> Result<Self> {
        let arguments = format!("--device cpu --workers 2 --retention 0 {arguments}");
        let server = sandbox.serve(&arguments).await?;
        server.client.create("docs", 4, "Dot").await?;
        Ok(Self {
            sandbox,
            arguments,
            server,
            model: Model::new("Dot"),
            batches: 0,
        })
    }

    /// In `arguments`, DISK stands for the small disk and HOME for a large one.
    async fn on(disk: &SmallDisk, arguments: &str) -> Result<Self> {
        let mut sandbox = Sandbox::new()?;
        sandbox.wrapper = disk.wrapper()?;
        let arguments = arguments
            .replace("DISK", &disk.path().to_string_lossy())
            .replace("HOME", &sandbox.path("large").to_string_lossy());
        Self::start(sandbox, &arguments).await
    }

    /// Writes the next batch. One that is refused keeps its ids, and so must leave no trace.
    async fn write(&mut self) -> Result<()> {
        let first = self.batches * BATCH_POINTS;
        let points = random_points(self.batches, first..first + BATCH_POINTS, 4);
        let heavy = |point| Point {
            payload: json!({"text": "x".repeat(PAYLOAD_BYTES)}),
            ..point
        };
        let points = Vec::from_iter(points.into_iter().map(heavy));
        self.server.client.upsert("docs", &points).await?;
        self.model.upsert(&points);
        self.batches += 1;
        Ok(())
    }

    async fn write_until_full(&mut self, cause: &str) -> Result<()> {
        for _ in 0..MAX_BATCHES {
            match self.write().await {
                // MinIO fails a try in other ways too as its disk ends, which leaves that write in doubt.
                Err(error)
                    if Refusal::status_of(&error) == Some(503)
                        && format!("{error:#}").contains("is full: XMinio") => {}
                Err(error) if Refusal::status_of(&error) != Some(429) => {
                    Refusal::expect::<()>(Err(error), 507, cause)?;
                    return self.verify().await.context("on the full disk");
                }
                _ => {}
            }
        }
        bail!("the disk never filled")
    }

    /// Deletes all but `kept` points, in several requests.
    async fn delete_down_to(&mut self, kept: usize) -> Result<()> {
        let ids = Vec::from_iter(self.model.points.keys().skip(kept).copied());
        assert!(!ids.is_empty(), "nothing was written");
        for ids in ids.chunks(ids.len().div_ceil(4)) {
            self.server
                .client
                .delete("docs", ids)
                .await
                .context("a delete")?;
            self.model.delete(ids);
        }
        self.verify().await.context("after the deletes")
    }

    /// Waits until 1 MiB more are taken, and checks that a crash then loses nothing.
    async fn recover(mut self) -> Result<()> {
        for _ in 0..4 {
            wait::until("room for a batch", DEADLINE, async || self.write().await).await?;
        }
        self.server.process.kill().await?;
        self.server = self.sandbox.serve(&self.arguments).await?;
        self.verify().await.context("after a restart")
    }

    async fn verify(&self) -> Result<()> {
        let queries = random_vectors(0, 2, 4);
        self.model
            .verify(&self.server.client, "docs", &queries, 3)
            .await
    }

    async fn fill_delete_and_recover(mut self, cause: &str) -> Result<()> {
        self.write_until_full(cause).await?;
        self.delete_down_to(5).await?;
        self.recover().await
    }

    async fn share_with_a_glutton(mut self, disk: &SmallDisk) -> Result<()> {
        for _ in 0..4 {
            self.write().await?;
        }
        disk.fill()?;
        self.write_until_full("").await?;
        self.delete_down_to(20).await?;
        disk.clear()?;
        self.recover().await
    }
}

#[tokio::test]
async fn deletes_make_room_in_a_full_folder() -> Result<()> {
    let disk = SmallDisk::new(DISK_MIB).await?;
    let filling = Filling::on(&disk, "--data DISK/data --cache-dir HOME").await?;
    filling.fill_delete_and_recover("store").await
}

#[tokio::test]
async fn deletes_make_room_in_a_full_cache() -> Result<()> {
    let disk = SmallDisk::new(DISK_MIB).await?;
    let by_disk = Filling::on(&disk, "--data HOME --cache-dir DISK").await?;
    let by_limit = Filling::start(Sandbox::new()?, "--cache-limit 4Mi").await?;
    tokio::try_join!(
        by_disk.fill_delete_and_recover("disk"),
        by_limit.fill_delete_and_recover("disk"),
    )
    .map(drop)
}

#[tokio::test]
async fn deletes_work_on_a_disk_that_another_program_has_filled() -> Result<()> {
    let disk = SmallDisk::new(DISK_MIB).await?;
    let filling = Filling::on(&disk, "--data DISK/data").await?;
    filling.share_with_a_glutton(&disk).await
}

async fn on_minio(disk: &SmallDisk) -> Result<(Minio, Filling)> {
    let (minio, mut sandbox) = (Minio::on(disk).await?, Sandbox::new()?);
    sandbox.environment.extend(minio.environment());
    let filling = Filling::start(sandbox, &format!("--data s3://{BUCKET}/docs")).await?;
    Ok((minio, filling))
}

#[tokio::test]
async fn deletes_make_room_in_a_minio_that_has_none_for_a_batch() -> Result<()> {
    let disk = SmallDisk::new(DISK_MIB).await?;
    // What the last batch leaves is chance, and may be nothing. With this, half a batch is left.
    disk.take(BATCH_POINTS as usize * PAYLOAD_BYTES / 2)?;
    let (_minio, mut filling) = on_minio(&disk).await?;
    filling.write_until_full("is full").await?;
    disk.clear()?;
    filling.delete_down_to(1).await?;
    // Upkeep has been failing, and takes up to half a minute to try again.
    if effort(true, false) {
        return Ok(());
    }
    filling.recover().await
}

/// A delete is an object too, and a bucket has no reserve to give up for it.
#[tokio::test]
async fn a_minio_that_another_program_has_filled_serves_reads_and_recovers() -> Result<()> {
    let disk = SmallDisk::new(DISK_MIB).await?;
    let (_minio, mut filling) = on_minio(&disk).await?;
    filling.write().await?;
    disk.fill()?;
    filling.write_until_full("is full").await?;
    disk.clear()?;
    filling.recover().await
}
