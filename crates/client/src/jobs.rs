//! Jobs, which only Sheaf has.

use bytes::Bytes;
use reqwest::Method;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;
use sheaf_core::{
    Edge, PointId,
    job::{EdgePage, Job},
};
use sheaf_formats::json::Id;

use crate::{Client, Failure};

impl Client {
    /// Asks for a job of `kind` over `collection`. One with inputs then waits for [`Self::run_job`].
    pub async fn start_job(
        &self,
        collection: &str,
        kind: &str,
        body: &impl Serialize,
    ) -> Result<Job, Failure> {
        let request = self.request(Method::POST, &["collections", collection, kind]);
        self.call(&request.json(body).at_most_once()).await
    }

    /// Uploads the `piece` of a job's `input` that starts at `offset`.
    pub async fn upload_input(
        &self,
        id: &str,
        input: &str,
        offset: u64,
        piece: impl Into<Bytes>,
    ) -> Result<(), Failure> {
        let path = ["jobs", id, "inputs", input, &offset.to_string()];
        let request = self.request(Method::PUT, &path);
        let request = request.body("application/octet-stream", piece);
        self.call::<IgnoredAny>(&request).await.map(drop)
    }

    /// Starts a job that has all its inputs.
    pub async fn run_job(&self, id: &str) -> Result<Job, Failure> {
        self.call(&self.request(Method::POST, &["jobs", id, "start"]))
            .await
    }

    /// All jobs, oldest first.
    pub async fn jobs(&self) -> Result<Vec<Job>, Failure> {
        self.call(&self.request(Method::GET, &["jobs"])).await
    }

    /// A job as it is now.
    pub async fn job(&self, id: &str) -> Result<Job, Failure> {
        self.call(&self.request(Method::GET, &["jobs", id])).await
    }

    /// Ends a job, unless it has ended, and gives it as it then is.
    pub async fn cancel_job(&self, id: &str) -> Result<Job, Failure> {
        self.call(&self.request(Method::POST, &["jobs", id, "cancel"]))
            .await
    }

    /// Cancels a job, frees its result and forgets it.
    pub async fn delete_job(&self, id: &str) -> Result<(), Failure> {
        let request = self.request(Method::DELETE, &["jobs", id]);
        self.call::<IgnoredAny>(&request).await.map(drop)
    }

    /// The page of a job's edges that follows the `next` of another, or else the first.
    pub async fn job_edges(&self, id: &str, after: Option<PointId>) -> Result<EdgePage, Failure> {
        #[derive(Deserialize)]
        struct Columns {
            sources: Vec<Id>,
            targets: Vec<Id>,
            scores: Vec<f32>,
            next: Option<Id>,
        }
        let request = self.request(Method::POST, &["jobs", id, "edges"]);
        let request = request.json(&json!({"after": after.map(Id)}));
        let page: Columns = self.call(&request).await?;
        let rows = page.sources.into_iter().zip(page.targets).zip(page.scores);
        let edge = |((Id(source), Id(target)), score)| Edge {
            source,
            target,
            score,
        };
        Ok(EdgePage {
            edges: rows.map(edge).collect(),
            next: page.next.map(|id| id.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::Parser;
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;
    use crate::{Endpoint, Patience};

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        endpoint: Endpoint,
    }

    #[tokio::test]
    async fn a_start_is_sent_again_only_after_a_refusal() {
        // `None` is an answer that gets lost.
        for last in [Some(504), None] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(async move {
                for status in [Some(429), Some(503), last, Some(400)] {
                    let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                    stream.read_until(b'}', &mut Vec::new()).await.unwrap();
                    if let Some(status) = status {
                        let head = format!("HTTP/1.1 {status} No\r\nconnection: close\r\n\r\n");
                        stream.write_all(head.as_bytes()).await.unwrap();
                    }
                }
            });
            let client = Client::new(&Flags::parse_from(["", "--url", &url]).endpoint).unwrap();
            let client = client.patient(Patience::always(Duration::from_secs(30)), drop);
            let started = client.start_job("a", "knn", &json!({})).await;
            assert_eq!(started.unwrap_err().status.map(|it| it.as_u16()), last);
        }
    }
}
