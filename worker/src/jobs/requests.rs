//! What clients ask about jobs, through any worker.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use serde::de::DeserializeOwned;
use sheaf_core::{
    Edge, Error, ErrorKind, PointId, Result,
    job::{EdgePage, Job},
};
use sheaf_proto::v1::Member;

use super::calls::{Ask, Request};
use crate::{
    Worker,
    view::{SERVING_WAIT, View},
};

/// The name of the worker in a job's id, and the low half of its incarnation.
fn coordinator_in(id: &str) -> Option<(&str, u32)> {
    let (worker, number) = id.rsplit_once('-').filter(|it| it.1.len() == 16)?;
    Some((worker, (u64::from_str_radix(number, 16).ok()? >> 32) as u32))
}

pub(super) fn no_such_job(id: &str) -> Error {
    let message = format!("there is no job `{id:.300}`: it has been deleted, or has expired");
    Error::new(ErrorKind::NotFound, message)
}

impl Worker {
    pub(super) fn new_job_id(&self) -> String {
        let (process, job) = (self.me.incarnation as u32, self.store.random_id() as u32);
        format!("{}-{process:08x}{job:08x}", self.me.worker)
    }

    async fn coordinator(&self, id: &str) -> Result<Member> {
        let (worker, process) = coordinator_in(id).ok_or_else(|| no_such_job(id))?;
        let is_it = |it: &Member| it.worker == worker && it.incarnation as u32 == process;
        if is_it(&self.me) {
            return Ok(self.me.clone());
        }
        // One that was marked out by mistake joins again within moments.
        let is_seated = |view: &View| view.catalog.seat_of(worker).is_some();
        (self.clock.within(SERVING_WAIT, self.view.when(is_seated))).await;
        let catalog = self.reading(SERVING_WAIT).await?.catalog;
        let member = catalog.seat_of(worker).map(|seat| seat.member.clone());
        member.filter(is_it).ok_or_else(|| {
            let why = format!("worker {worker:.300}, which coordinated it, has left or restarted");
            Error::new(ErrorKind::NotFound, format!("the job is lost: {why}"))
        })
    }

    async fn ask_coordinator<T: DeserializeOwned>(
        self: &Arc<Self>,
        id: &str,
        request: Request,
        data: Bytes,
    ) -> Result<(T, Bytes)> {
        let (coordinator, ask) = (self.coordinator(id).await?, Ask::Job(id.into(), request));
        match self.try_asking(&coordinator, &ask, data).await {
            Ok(answer) => answer,
            Err(error) => {
                // So that the client's next try is told that the job is lost.
                self.check(&coordinator).await;
                Err(error.naming(&coordinator))
            }
        }
    }

    async fn job_after(self: &Arc<Self>, id: &str, request: Request) -> Result<Job> {
        Ok(self.ask_coordinator(id, request, Bytes::new()).await?.0)
    }

    /// The jobs of every worker that answers, oldest first.
    pub(crate) async fn list_jobs(self: &Arc<Self>) -> Result<Vec<Job>> {
        let catalog = self.reading(SERVING_WAIT).await?.catalog;
        let members = catalog.seats.iter().map(|seat| &seat.member);
        let asked = members.map(|member| self.ask_once::<Vec<Job>>(member, &Ask::List));
        let answers = join_all(Vec::from_iter(asked)).await;
        let mut jobs = Vec::from_iter(answers.into_iter().flatten().flatten());
        jobs.sort_by_key(|job| job.created);
        Ok(jobs)
    }

    pub(crate) async fn show_job(self: &Arc<Self>, id: &str) -> Result<Job> {
        self.job_after(id, Request::Show).await
    }

    pub(crate) async fn run_job(self: &Arc<Self>, id: &str) -> Result<Job> {
        self.job_after(id, Request::Start).await
    }

    pub(crate) async fn cancel_job(self: &Arc<Self>, id: &str) -> Result<Job> {
        self.job_after(id, Request::Cancel).await
    }

    pub(crate) async fn delete_job(self: &Arc<Self>, id: &str) -> Result<()> {
        self.job_after(id, Request::Delete).await.map(drop)
    }

    pub(crate) async fn upload_input(
        self: &Arc<Self>,
        id: &str,
        input: &str,
        offset: u64,
        data: Bytes,
    ) -> Result<u64> {
        let upload = Request::Upload(input.into(), offset);
        Ok(self.ask_coordinator(id, upload, data).await?.0)
    }

    pub(crate) async fn job_edges(
        self: &Arc<Self>,
        id: &str,
        after: Option<PointId>,
    ) -> Result<EdgePage> {
        let page = self.ask_coordinator(id, Request::Edges(after), Bytes::new());
        let (next, packed) = page.await?;
        let edges = sheaf_store::blocking(move || Edge::unpack_all(&mut &packed[..])).await?;
        Ok(EdgePage { edges, next })
    }

    /// Whether the job is surely over: it has ended, or nobody knows of it any more.
    pub(crate) async fn job_has_ended(self: &Arc<Self>, id: &str) -> bool {
        match self.show_job(id).await {
            Ok(job) => job.state.has_ended(),
            Err(error) => error.kind == ErrorKind::NotFound,
        }
    }
}
