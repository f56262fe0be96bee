//! Jobs, by way of the neighbour graph.

mod life;
mod neighbours;
mod networks;

use std::time::Duration;

use sheaf_core::{job::*, *};
use tokio::time::sleep;

use crate::cluster::*;

pub const SECOND: Duration = Duration::from_secs(1);

pub fn exact(near: Near) -> JobSpec {
    JobSpec::Knn(Knn { near, recall: 1.0 })
}

impl Cluster {
    /// The job, once it has ended.
    pub async fn ended(&self, asker: usize, id: &str) -> Job {
        for _ in 0..6_000 {
            let job = self.via(asker).job(id).await.unwrap();
            if job.state.has_ended() {
                return job;
            }
            sleep(SECOND / 100).await;
        }
        panic!("job {id} never ends");
    }

    /// The edges of a job that gets done, with each page asked of another worker.
    pub async fn edges_of(&self, id: &str) -> Vec<Edge> {
        let job = self.ended(self.any(), id).await;
        assert_eq!((job.state, job.error), (JobState::Done, None));
        assert_eq!(job.progress.done, job.progress.total);
        let (mut edges, mut after) = (Vec::new(), None);
        for &asker in self.processes.keys().cycle() {
            let page = self.via(asker).job_edges(id, after).await.unwrap();
            edges.extend(page.edges);
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        assert_eq!(job.summary.unwrap()["edges"], edges.len());
        edges
    }

    /// Runs a job over a collection, and deletes it.
    pub async fn graph(&self, name: &str, spec: JobSpec) -> Vec<Edge> {
        let job = self.via(0).start_job(name, spec).await.unwrap();
        let edges = self.edges_of(&job.id).await;
        self.via(self.any()).delete_job(&job.id).await.unwrap();
        edges
    }

    #[track_caller]
    pub fn assert_no_job_holds_anything(&self) {
        for &number in self.processes.keys() {
            for name in [
                "jobs_running",
                "jobs_held",
                "job_file_bytes",
                "reserved_bytes",
            ] {
                let value = self.metric(number, &format!("sheaf_worker_{name}"));
                assert_eq!(value, 0.0, "{name} of worker {number}");
            }
        }
    }
}
