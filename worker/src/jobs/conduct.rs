//! The life of a job, as its coordinator leads it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::{join_all, try_join_all};
use sheaf_core::{
    Error, Result,
    job::{JOB_INPUT_WAIT, JOB_RETENTION, JobState, Progress},
};
use tokio::sync::mpsc::Receiver;

use super::{
    calls::{Ask, Order},
    record::{Crew, Record, Starter},
    share::{Begin, Ending, Enlist, LEASE, Standing},
    stopping,
};
use crate::{Worker, peers::blame};

/// How long a member is waited for that is told to let go. One that never hears does so by itself.
const RELEASE_WAIT: Duration = Duration::from_secs(2);
/// Between the polls that make members keep a result.
const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 6);

impl Worker {
    /// Runs from when a job is taken until it is forgotten.
    pub(super) async fn conduct(self: Arc<Self>, record: Arc<Record>, starters: Receiver<Starter>) {
        let outcome = match self.await_start(&record, starters).await {
            Some(Ok(crew)) => (self.unless_ended(&record, self.poll_crew(&record, &crew))).await,
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        if !matches!(&outcome, Some(Ok(ending)) if ending.has_edges) {
            self.release_crew(&record).await;
        }
        self.conclude_job(&record, outcome);
        let kept = record
            .deleted
            .run_until_cancelled(self.keep_result(&record));
        self.clock.within(JOB_RETENTION, kept).await;
        self.release_crew(&record).await;
        self.jobs.forget(&record);
        record.gone.cancel();
    }

    /// The outcome of `work`, unless this worker stops first; `None` if the job is cancelled.
    async fn unless_ended<T>(
        &self,
        record: &Record,
        work: impl Future<Output = Result<T>>,
    ) -> Option<Result<T>> {
        tokio::select! {
            biased;
            () = record.cancelled.cancelled() => None,
            _ = self.view.when(|view| view.leaving) => Some(Err(blame(&self.me, stopping()))),
            outcome = work => Some(outcome),
        }
    }

    async fn next_starter(
        &self,
        record: &Record,
        starters: &mut Receiver<Starter>,
    ) -> Result<Starter> {
        loop {
            let deadline = *record.touched.lock() + JOB_INPUT_WAIT;
            let Some(left) = deadline
                .checked_sub(self.clock.now())
                .filter(|it| !it.is_zero())
            else {
                let seconds = JOB_INPUT_WAIT.as_secs();
                let message = format!("it got no input, and was not started, for {seconds} s");
                return Err(Error::unavailable(message));
            };
            if let Some(Some(starter)) = self.clock.within(left, starters.recv()).await {
                return Ok(starter);
            }
        }
    }

    /// A try to start that fails leaves the job waiting, with its inputs.
    async fn await_start(
        self: &Arc<Self>,
        record: &Record,
        mut starters: Receiver<Starter>,
    ) -> Option<Result<Crew>> {
        loop {
            let next = self.next_starter(record, &mut starters);
            let starter = match self.unless_ended(record, next).await? {
                Ok(starter) => starter,
                Err(error) => return Some(Err(error)),
            };
            // A cancellation waits for this, or its release could overtake the enlisting.
            let launched = self.gather_crew(record).await;
            match &launched {
                Ok(crew) => record.shown.modify(|job| {
                    job.state = JobState::Running;
                    job.workers = crew.members.iter().map(|it| it.worker.clone()).collect();
                }),
                Err(_) => self.release_crew(record).await,
            }
            // The client may have left.
            let _ = starter.send(launched.clone().map(drop));
            if launched.is_ok() {
                return Some(launched);
            }
        }
    }

    /// Each member keeps its rows as of every entry from its enlisting on. All can therefore begin
    /// at the latest place in the log that any of them had, and no write waits.
    async fn gather_crew(self: &Arc<Self>, record: &Record) -> Result<Crew> {
        let inputs = record.spec.inputs().iter().map(|&name| {
            let bytes = record.inputs.lock().get(name).map(|file| file.bytes());
            let missing = || Error::invalid(format!("the input `{name}` has not been uploaded"));
            Ok((name.to_owned(), bytes.ok_or_else(missing)?))
        });
        let inputs: BTreeMap<String, u64> = inputs.collect::<Result<_>>()?;
        let plan = self.spare_route(|share| record.need.of(share)).await?;
        let crew = Crew {
            // It is also the epoch of the run's collectives, which that of no layout may equal.
            run: self.store.random_id() | 1 << 63,
            members: plan.stops.iter().map(|stop| stop.member.clone()).collect(),
        };
        *record.crew.lock() = Some(crew.clone());
        let ring = plan.stops.iter();
        let enlist = Ask::Enlist(Box::new(Enlist {
            run: crew.run,
            job: record.id.clone(),
            coordinator: (&self.me).into(),
            spec: record.spec.clone(),
            inputs,
            collection: record.listed.stamp,
            position: plan.position,
            ring: Vec::from_iter(ring.map(|stop| ((&stop.member).into(), stop.shards.clone()))),
        }));
        // None is given up half way, which its release could then overtake.
        let enlisted = crew.members.iter().map(|it| self.ask_once(it, &enlist));
        let positions = join_all(Vec::from_iter(enlisted)).await;
        let positions: Vec<u64> = positions.into_iter().collect::<Result<_>>()?;
        let topology = self.config.settings.topology.or_mesh(crew.members.len());
        let begin = Order::Begin(Begin {
            position: positions.into_iter().fold(plan.position, u64::max),
            topology: topology.to_string(),
        });
        let begin = Ask::Share(crew.run, begin);
        let begun = (crew.members.iter()).map(|it| self.ask_once::<()>(it, &begin));
        try_join_all(Vec::from_iter(begun)).await?;
        Ok(crew)
    }

    /// Gives the ending of rank 0 once all have one, or the first failure.
    async fn poll_crew(self: &Arc<Self>, record: &Record, crew: &Crew) -> Result<Ending> {
        let (began, poll) = (self.clock.now(), Ask::Share(crew.run, Order::Poll));
        loop {
            let polls = (crew.members.iter()).map(|it| self.ask_patiently::<Standing>(it, &poll));
            let standings = try_join_all(Vec::from_iter(polls)).await?;
            let standings = Vec::from_iter(standings.into_iter().map(|it| it.0));
            record.shown.modify(|job| {
                job.progress = progress(&standings);
                job.seconds = (self.clock.now() - began).as_secs_f64();
            });
            let endings = standings.into_iter().map(|standing| standing.ending);
            if let Some(mut endings) = endings.collect::<Option<Vec<_>>>() {
                return Ok(endings.swap_remove(0));
            }
        }
    }

    /// `outcome` is `None` for a job that was cancelled.
    fn conclude_job(&self, record: &Record, outcome: Option<Result<Ending>>) {
        let (metrics, kind) = (&self.jobs.metrics, record.spec.kind());
        let (state, label) = match &outcome {
            Some(Ok(_)) => (JobState::Done, "done"),
            Some(Err(_)) => (JobState::Failed, "failed"),
            None => (JobState::Cancelled, "cancelled"),
        };
        // One that never ran was refused, or given up by its client.
        if record.job().state == JobState::Running {
            metrics.ended.with_label_values(&[kind, label]).inc();
        }
        match &outcome {
            Some(Ok(_)) => {
                (metrics.seconds.with_label_values(&[kind])).observe(record.job().seconds)
            }
            Some(Err(error)) => tracing::warn!(job = record.id, "a job has failed: {error}"),
            None => {}
        }
        let mut inputs = record.inputs.lock();
        inputs.clear();
        record.shown.modify(|job| {
            job.state = state;
            match outcome {
                Some(Ok(ending)) => job.summary = Some(ending.summary),
                Some(Err(error)) => job.error = Some(error.message),
                None => {}
            }
        });
        drop(inputs);
        if !record.deleted.is_cancelled() {
            self.jobs.trim(record);
        }
    }

    /// Has the members keep what they hold, for ever. One that has gone is named when it is read.
    async fn keep_result(self: &Arc<Self>, record: &Record) {
        let Some(crew) = record.crew.lock().clone() else {
            return std::future::pending().await;
        };
        let poll = Ask::Share(crew.run, Order::Poll);
        loop {
            self.clock.sleep(RENEWAL).await;
            let polls = (crew.members.iter()).map(|it| self.ask_once::<Standing>(it, &poll));
            join_all(Vec::from_iter(polls)).await;
        }
    }

    async fn release_crew(self: &Arc<Self>, record: &Record) {
        let Some(crew) = record.crew.lock().clone() else {
            return;
        };
        let release = Ask::Share(crew.run, Order::Release);
        let told = (crew.members.iter()).map(|it| self.ask_once::<()>(it, &release));
        let told = join_all(Vec::from_iter(told));
        self.clock.within(RELEASE_WAIT, told).await;
        *record.crew.lock() = None;
    }
}

/// The earliest stage that any member is in, summed over all.
fn progress(standings: &[Standing]) -> Progress {
    let reached = standings.iter().map(|it| it.stages.len()).min();
    let Some(stage) = reached.and_then(|reached| reached.checked_sub(1)) else {
        return Progress::default();
    };
    let stages = || standings.iter().map(|it| &it.stages[stage]);
    Progress {
        stage: standings[0].stages[stage].stage.clone(),
        done: stages().map(|it| it.done).sum(),
        total: stages().map(|it| it.total).sum(),
    }
}
