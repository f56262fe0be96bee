//! What a coordinator knows of a job, and its answers about it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use sheaf_core::{
    Error, ErrorKind, Result,
    job::{Job, JobSpec, JobState, MAX_JOB_INPUT_BYTES, MAX_KEPT_JOBS, MAX_OPEN_JOBS},
    memory::ByteSize,
};
use sheaf_proto::v1::{JobMessage, Member};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    Jobs,
    calls::{Request, message, plain},
    kinds::{self, Demand},
    requests::no_such_job,
    scratch::Scratch,
};
use crate::{Worker, catalog::Listed, view::SERVING_WAIT, watch::Watch};

/// Of an input, that a member gets by one call.
const DOWNLOAD_BYTES: u64 = 4 << 20;

/// Where the outcome of a try to start goes.
pub(super) type Starter = oneshot::Sender<Result<()>>;

/// The members of one run of a job, by rank. Each try to start it is a run.
#[derive(Clone)]
pub(super) struct Crew {
    pub run: u64,
    pub members: Vec<Member>,
}

pub(super) struct Record {
    pub id: String,
    pub listed: Listed,
    pub spec: JobSpec,
    pub need: Demand,
    pub shown: Watch<Job>,
    pub inputs: Mutex<BTreeMap<String, Arc<Scratch>>>,
    /// When it was made, or last took a piece of an input.
    pub touched: Mutex<Duration>,
    /// Set for as long as they may hold anything of it.
    pub crew: Mutex<Option<Crew>>,
    starts: mpsc::Sender<Starter>,
    pub cancelled: CancellationToken,
    /// It cancels the job too.
    pub deleted: CancellationToken,
    /// Set once all that it held has been freed.
    pub gone: CancellationToken,
}

impl Record {
    pub fn job(&self) -> Job {
        self.shown.borrow().clone()
    }

    fn state(&self) -> JobState {
        self.shown.borrow().state
    }

    /// Refuses what only a job in the state `wanted` can do.
    pub fn must_be(&self, wanted: JobState, what: &str) -> Result<()> {
        let state = match self.state() {
            state if state == wanted => return Ok(()),
            state => format!("{state:?}").to_lowercase(),
        };
        let message = format!("job {} cannot {what}: its state is `{state}`", self.id);
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// Returns once the members have their rows. A job that has been started stays as it is.
    async fn start(&self) -> Result<Job> {
        let (starter, started) = oneshot::channel();
        if self.starts.send(starter).await.is_ok() {
            started.await.unwrap_or(Ok(()))?;
        }
        Ok(self.shown.when(|job| job.state != JobState::Waiting).await)
    }
}

impl Jobs {
    pub(super) fn shown(&self) -> Vec<Job> {
        self.records.lock().iter().map(|it| it.job()).collect()
    }

    fn admit(&self, record: &Arc<Record>) -> Result<()> {
        let mut records = self.records.lock();
        let open = records.iter().filter(|it| !it.state().has_ended());
        if open.count() >= MAX_OPEN_JOBS {
            let message =
                format!("this worker coordinates {MAX_OPEN_JOBS} jobs, which is its limit");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        records.push(record.clone());
        Ok(())
    }

    /// Deletes the oldest of those that have ended, beyond the limit, but never the `latest`.
    pub(super) fn trim(&self, latest: &Record) {
        let records = self.records.lock();
        let is_kept = |it: &&Arc<Record>| it.state().has_ended() && it.id != latest.id;
        let kept = records.iter().rev().filter(is_kept);
        kept.skip(MAX_KEPT_JOBS - 1)
            .for_each(|it| it.deleted.cancel());
    }

    pub(super) fn forget(&self, record: &Record) {
        self.records.lock().retain(|it| it.id != record.id);
    }
}

impl Worker {
    /// Takes a job, and starts it unless it has inputs. One that cannot start leaves no trace.
    pub(crate) async fn start_job(self: &Arc<Self>, name: &str, spec: JobSpec) -> Result<Job> {
        let catalog = self.reading(SERVING_WAIT).await?.catalog;
        let listed = catalog.collection(name)?;
        let rows = self.count_passing(listed, Arc::default()).await?;
        let need = kinds::need(self, &spec, listed.spec, rows)?;
        let (id, deleted) = (self.new_job_id(), CancellationToken::new());
        let (starts, starters) = mpsc::channel(1);
        let shown = Watch::<Job>::default();
        shown.modify(|job| {
            (job.id, job.kind) = (id.clone(), spec.kind().into());
            job.collection = catalog.own_name(name).into();
            job.created = self.clock.unix_seconds();
        });
        let record = Arc::new(Record {
            id,
            listed,
            spec,
            need,
            shown,
            inputs: Mutex::default(),
            touched: Mutex::new(self.clock.now()),
            crew: Mutex::default(),
            starts,
            cancelled: deleted.child_token(),
            deleted,
            gone: CancellationToken::new(),
        });
        self.jobs.admit(&record)?;
        self.spawn(self.clone().conduct(record.clone(), starters));
        if !record.spec.inputs().is_empty() {
            return Ok(record.job());
        }
        // A client that leaves before it has the id could never end the job.
        let unclaimed = record.deleted.clone().drop_guard();
        let started = record.start().await;
        match started {
            Ok(_) => drop(unclaimed.disarm()),
            Err(_) => self.jobs.forget(&record),
        }
        started
    }

    pub(super) async fn take_request(
        self: &Arc<Self>,
        id: &str,
        request: Request,
        data: Bytes,
    ) -> Result<JobMessage> {
        let record = (self.jobs.records.lock().iter().find(|it| it.id == id)).cloned();
        let record = record.ok_or_else(|| no_such_job(id))?;
        match request {
            Request::Show => Ok(plain(record.job())),
            Request::Start => record.start().await.map(plain),
            Request::Cancel => {
                record.cancelled.cancel();
                Ok(plain(record.shown.when(|job| job.state.has_ended()).await))
            }
            Request::Delete => {
                record.deleted.cancel();
                record.gone.cancelled().await;
                Ok(plain(record.job()))
            }
            Request::Upload(input, offset) => {
                let taken = self.take_input(&record, input, offset, data).await;
                taken.map(plain)
            }
            Request::Download(input, offset) => {
                let file = record.inputs.lock().get(&input).cloned();
                let file = file.ok_or_else(|| Error::unavailable("the job has ended"))?;
                Ok(message(&(), file.read(offset, DOWNLOAD_BYTES).await?))
            }
            Request::Edges(after) => self.merged_edges(&record, after).await,
        }
    }

    /// Gives the bytes that the input then has. A piece may be sent again.
    async fn take_input(
        &self,
        record: &Record,
        input: String,
        offset: u64,
        data: Bytes,
    ) -> Result<u64> {
        let file = {
            // A job's end empties these after it has left the state of waiting.
            let mut inputs = record.inputs.lock();
            record.must_be(JobState::Waiting, "take an input")?;
            if !record.spec.inputs().contains(&input.as_str()) {
                let known = record.spec.inputs().join(", ");
                let message = format!("the job has no input `{input:.100}`, only: {known}");
                return Err(Error::invalid(message));
            }
            if !inputs.contains_key(&input) {
                inputs.insert(input.clone(), Scratch::new(self)?);
            }
            inputs[&input].clone()
        };
        if offset > file.bytes() {
            return Err(Error::invalid(format!(
                "the input `{input}` has {} bytes, so a piece cannot start at {offset}",
                file.bytes()
            )));
        }
        if offset + data.len() as u64 > MAX_JOB_INPUT_BYTES {
            let limit = ByteSize(MAX_JOB_INPUT_BYTES);
            return Err(Error::invalid(format!("an input has at most {limit}")));
        }
        *record.touched.lock() = self.clock.now();
        file.write(self, offset, data).await?;
        Ok(file.bytes())
    }
}
