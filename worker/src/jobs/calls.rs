//! What workers say to each other about jobs: JSON, which refuses what it does not know, and bytes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sheaf_core::{Error, PointId, Result};
use sheaf_proto::v1::{JobMessage, Member, peer_reply::Reply, peer_request::Call};

use super::share::{Begin, Enlist};
use crate::{
    CallError, Worker,
    peers::{blame, unexpected_reply, unknown_call},
};

/// How long a worker may be silent, or out of reach, before a job does without it.
const PATIENCE: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
pub(super) enum Ask {
    /// The jobs that it coordinates.
    List,
    /// Of the job with this id, which it coordinates.
    Job(String, Request),
    Enlist(Box<Enlist>),
    /// Of its share in the run with this number.
    Share(u64, Order),
}

/// What a coordinator is asked. Each may be repeated.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Show,
    Start,
    Cancel,
    Delete,
    /// The call's bytes are those of this input, from this offset on.
    Upload(String, u64),
    /// A piece of this input, from this offset on.
    Download(String, u64),
    /// The page of edges after this target.
    Edges(Option<PointId>),
}

/// What a member is asked.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Begin(Begin),
    Poll,
    /// About so many bytes of its edges after this target.
    Edges(Option<PointId>, u64),
    Release,
}

/// A worker, as far as a call needs it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Who(String, String, u64);

impl From<&Member> for Who {
    fn from(it: &Member) -> Self {
        Self(it.worker.clone(), it.address.clone(), it.incarnation)
    }
}

impl From<Who> for Member {
    fn from(Who(worker, address, incarnation): Who) -> Self {
        Self {
            worker,
            address,
            incarnation,
            ..Self::default()
        }
    }
}

pub(super) fn message(value: &impl Serialize, data: Bytes) -> JobMessage {
    let json = serde_json::to_vec(value).expect("the keys of our maps are strings");
    let json = json.into();
    JobMessage { json, data }
}

/// A message with no bytes.
pub(super) fn plain(value: impl Serialize) -> JobMessage {
    message(&value, Bytes::new())
}

impl Worker {
    /// Asks `member` once. Its own errors come as they are.
    pub(super) async fn try_asking<T: DeserializeOwned>(
        self: &Arc<Self>,
        member: &Member,
        ask: &Ask,
        data: Bytes,
    ) -> Result<Result<(T, Bytes)>, CallError> {
        let call = Call::Job(message(ask, data));
        Ok(match self.call_while_alive(member, call, PATIENCE).await? {
            Ok(Reply::Job(JobMessage { json, data })) => match serde_json::from_slice(&json) {
                Ok(value) => Ok((value, data)),
                Err(_) => Err(unexpected_reply()),
            },
            Ok(_) => Err(unexpected_reply()),
            Err(error) if error == unknown_call() => Err(Error::unavailable(
                "it runs an older release, which cannot take part in this job: finish the upgrade",
            )),
            Err(error) => Err(error),
        })
    }

    /// The same, but every error names it.
    pub(super) async fn ask_once<T: DeserializeOwned>(
        self: &Arc<Self>,
        member: &Member,
        ask: &Ask,
    ) -> Result<T> {
        let answer = self.try_asking(member, ask, Bytes::new()).await;
        let answer = answer.map_err(|error| error.naming(member))?;
        Ok(answer.map_err(|error| blame(member, error))?.0)
    }

    /// The same for what may be asked twice. A job of hours should outlast a broken connection.
    pub(super) async fn ask_patiently<T: DeserializeOwned>(
        self: &Arc<Self>,
        member: &Member,
        ask: &Ask,
    ) -> Result<(T, Bytes)> {
        let deadline = self.clock.now() + PATIENCE;
        loop {
            let error = match self.try_asking(member, ask, Bytes::new()).await {
                Ok(answer) => return answer.map_err(|error| blame(member, error)),
                Err(error) => error,
            };
            let has_left = self.view().catalog.seat(member.incarnation).is_none();
            if has_left || self.clock.now() >= deadline {
                return Err(error.naming(member));
            }
            self.clock.sleep(RETRY_PAUSE).await;
        }
    }

    /// Answers a call. The future is boxed since a coordinator may call itself as a member.
    pub(crate) fn take_job_call(
        self: &Arc<Self>,
        call: JobMessage,
    ) -> BoxFuture<'_, Result<JobMessage>> {
        let answer = async move {
            match serde_json::from_slice(&call.json).map_err(|_| unknown_call())? {
                Ask::List => Ok(plain(self.jobs.shown())),
                Ask::Job(id, request) => self.take_request(&id, request, call.data).await,
                Ask::Enlist(enlist) => self.enlist(*enlist).await.map(plain),
                Ask::Share(run, order) => self.take_order(run, order).await,
            }
        };
        answer.boxed()
    }
}
