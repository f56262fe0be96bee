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
        self.call(&request.json(body)).await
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
