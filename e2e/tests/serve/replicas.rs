//! Workers in processes of their own die, stop and trade shards, and clients see no error.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use sheaf_e2e::{
    client::Client,
    model::{Model, random_points, random_vectors},
    wait,
};

use crate::{
    fleet::{DIMENSIONS, Pod, lay_out},
    minio::{BUCKET, Minio},
    program::{DEADLINE, Sandbox},
};

/// Requests that must succeed before an event, and again after it.
const ROUNDS: u64 = 10;

/// Two rings of two workers on MinIO, with 200 points.
struct Index {
    pods: Vec<Pod>,
    model: Model,
    sandbox: Sandbox,
    _minio: Minio,
}

fn data() -> String {
    format!("s3://{BUCKET}/docs")
}

impl Index {
    async fn start() -> Result<Self> {
        let (minio, mut sandbox) = (Minio::start().await?, Sandbox::new()?);
        sandbox.environment.extend(minio.environment());
        let pods = ["a", "b", "c", "d"].map(|name| Pod::start(&sandbox, name, &data()));
        let pods = pods.into_iter().collect::<Result<Vec<_>>>()?;
        lay_out(1, &[&pods[..2], &pods[2..]]).await?;
        let (mut model, points) = (Model::new("Dot"), random_points(0, 0..200, DIMENSIONS));
        pods[0].client.upsert("docs", &points).await?;
        model.upsert(&points);
        Ok(Self {
            pods,
            model,
            sandbox,
            _minio: minio,
        })
    }

    /// The primary's place in `pods`, and clients of all the others.
    async fn primary(&self) -> Result<(usize, Vec<Client>)> {
        let mut clients = Vec::from_iter(self.pods.iter().map(|pod| pod.client.clone()));
        for (at, pod) in self.pods.iter().enumerate() {
            if pod.is_primary().await? {
                clients.remove(at);
                return Ok((at, clients));
            }
        }
        anyhow::bail!("there is no primary")
    }

    async fn verify_everywhere(&self) -> Result<()> {
        let queries = random_vectors(1, 2, DIMENSIONS);
        for pod in &self.pods {
            self.model.verify(&pod.client, "docs", &queries, 10).await?;
        }
        Ok(())
    }
}

/// Runs `round` again and again: before, during and after `event`.
async fn throughout(
    event: impl Future<Output = Result<()>>,
    mut round: impl AsyncFnMut(u64) -> Result<()>,
) -> Result<()> {
    let (done, last) = (Cell::new(0), Cell::new(u64::MAX));
    let rounds = async {
        while done.get() < last.get() {
            round(done.get())
                .await
                .with_context(|| format!("round {}", done.get()))?;
            done.set(done.get() + 1);
        }
        Ok(())
    };
    let event = async {
        wait::until("the first rounds", DEADLINE, async || {
            ensure!(done.get() >= ROUNDS);
            Ok(())
        })
        .await?;
        event.await.map(|()| last.set(done.get() + ROUNDS))
    };
    tokio::try_join!(rounds, event).map(drop)
}

async fn query(model: &Model, client: &Client, seed: u64) -> Result<()> {
    let query = &random_vectors(seed, 1, DIMENSIONS)[0];
    model.check(query, 10, &client.query("docs", query, 10).await?)
}

/// Writes through one worker, and looks for the write through the next.
async fn write_and_read(model: &mut Model, clients: &[Client], round: u64) -> Result<()> {
    let client = |offset| &clients[(round as usize + offset) % clients.len()];
    let points = random_points(
        round + 1,
        (0..10).map(|n| (round + n * 23) % 250),
        DIMENSIONS,
    );
    let deleted = [round * 7 % 250];
    client(0).upsert("docs", &points).await?;
    client(1).delete("docs", &deleted).await?;
    model.upsert(&points);
    model.delete(&deleted);
    query(model, client(2), round).await
}

#[tokio::test]
async fn no_query_fails_when_a_worker_is_killed() -> Result<()> {
    let mut index = Index::start().await?;
    let (primary, clients) = index.primary().await?;
    let ask = async |round| {
        let all = clients
            .iter()
            .map(|client| query(&index.model, client, round));
        futures::future::try_join_all(all).await.map(drop)
    };
    let kill_and_replace = async {
        index.pods[primary].process.kill().await?;
        // A write is acknowledged only once the others have marked it out.
        let write = async || clients[0].delete("docs", &[999]).await;
        wait::until("writes to resume", DEADLINE, write).await?;
        index.pods[primary] = Pod::start(&index.sandbox, ["a", "b", "c", "d"][primary], &data())?;
        index.pods[primary].until_ready().await
    };
    throughout(kill_and_replace, ask).await?;
    index.verify_everywhere().await
}

#[tokio::test]
async fn no_write_fails_when_the_primary_is_stopped() -> Result<()> {
    let mut index = Index::start().await?;
    let (primary, clients) = index.primary().await?;
    let mut primary = index.pods.remove(primary);
    let stop = async {
        ensure!(primary.process.terminate().await?.success());
        Ok(())
    };
    throughout(stop, async |round| {
        write_and_read(&mut index.model, &clients, round).await
    })
    .await?;
    index.verify_everywhere().await
}

#[tokio::test]
async fn answers_stay_exact_while_shards_move() -> Result<()> {
    let mut index = Index::start().await?;
    let clients = Vec::from_iter(index.pods.iter().map(|pod| pod.client.clone()));
    let moves = async {
        lay_out(2, &[&index.pods]).await?;
        lay_out(3, &[&index.pods[..1], &index.pods[1..]]).await
    };
    throughout(moves, async |round| {
        write_and_read(&mut index.model, &clients, round).await
    })
    .await?;
    index.verify_everywhere().await
}
