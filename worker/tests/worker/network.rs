//! Calls between workers, in memory, with faults on cue.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sheaf_proto::v1::{PeerReply, PeerRequest, peer_reply::Reply, peer_request::Call, read::What};
use sheaf_worker::{CallError, Peers, Worker};

/// What happens to the calls that reach for one address.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    Refused,
    Silent,
    LosesReplies,
    /// Pings are refused, and other calls take half a second.
    SlowWithoutPings,
    /// What a worker finds by a filter takes ten seconds on its way back.
    LateAnswers,
    /// The call to a training takes ten seconds on its way there.
    LateTraining,
    /// The call to an attention takes five seconds on its way there.
    LateAttention,
    /// The call to an attention arrives as protobuf shows it to a release that lacks one.
    LacksAttention,
    /// Each call about a job takes a second on its way there, and arrives even if it is given up.
    LateJobs,
    /// Such a call arrives as protobuf shows it to a release that lacks jobs.
    LacksJobs,
    /// The call to a trial is cut off.
    LosesTrials,
    /// A trial is held, and then says that a query of each kind took so many microseconds.
    Timed([u32; 3]),
    /// A read takes so many milliseconds on its way there.
    SlowReads(u64),
    /// The worker says that its device is always in use.
    Busy,
    /// It says that it has rows without the codes that are due.
    StillBuilding,
}

#[derive(Default)]
pub struct Network {
    hosts: Mutex<HashMap<String, (Weak<Worker>, Link)>>,
}

impl Network {
    pub fn attach(&self, address: &str, worker: &Arc<Worker>) {
        self.hosts
            .lock()
            .insert(address.into(), (Arc::downgrade(worker), Link::Up));
    }

    pub fn set(&self, address: &str, link: Link) {
        self.hosts.lock().get_mut(address).unwrap().1 = link;
    }
}

#[async_trait]
impl Peers for Network {
    async fn call(&self, address: &str, request: PeerRequest) -> Result<PeerReply, CallError> {
        let host = self.hosts.lock().get(address).cloned();
        let (worker, link) = host.unwrap_or((Weak::new(), Link::Refused));
        match (worker.upgrade(), link) {
            (None, _) | (_, Link::Refused) => Err(CallError::Undelivered("refused".into())),
            (Some(_), Link::SlowWithoutPings) if matches!(request.call, Some(Call::Ping(_))) => {
                Err(CallError::Undelivered("refused".into()))
            }
            (Some(worker), Link::SlowWithoutPings) => {
                tokio::time::sleep(Duration::from_millis(500)).await;
                Ok(worker.answer(request).await)
            }
            (Some(worker), Link::LateAnswers) => {
                let reply = worker.answer(request).await;
                if matches!(reply.reply, Some(Reply::Answer(_))) {
                    tokio::time::sleep(Duration::from_secs(10)).await;
                }
                Ok(reply)
            }
            (Some(worker), Link::LateTraining) => {
                if let Some(Call::Read(read)) = &request.call
                    && matches!(read.what, Some(What::Train(_)))
                {
                    tokio::time::sleep(Duration::from_secs(10)).await;
                }
                Ok(worker.answer(request).await)
            }
            (Some(worker), Link::LateAttention | Link::LacksAttention) => {
                let mut request = request;
                if let Some(Call::Read(read)) = &mut request.call
                    && matches!(read.what, Some(What::Attend(_)))
                {
                    match link {
                        Link::LateAttention => tokio::time::sleep(Duration::from_secs(5)).await,
                        _ => read.what = None,
                    }
                }
                Ok(worker.answer(request).await)
            }
            (Some(worker), Link::LateJobs | Link::LacksJobs) => {
                let mut request = request;
                if matches!(request.call, Some(Call::Job(_))) {
                    match link {
                        Link::LateJobs => {
                            let late = async move {
                                tokio::time::sleep(Duration::from_secs(1)).await;
                                worker.answer(request).await
                            };
                            return Ok(tokio::spawn(late).await.unwrap());
                        }
                        _ => request.call = None,
                    }
                }
                Ok(worker.answer(request).await)
            }
            (Some(_), Link::LosesTrials) if matches!(request.call, Some(Call::Trial(_))) => {
                Err(CallError::Unanswered("reset".into()))
            }
            (Some(worker), Link::Timed(micros)) => {
                let mut reply = worker.answer(request).await;
                if let Some(Reply::Timings(timings)) = &mut reply.reply {
                    for sample in &mut timings.samples {
                        for (seconds, micros) in sample.seconds.iter_mut().zip(micros) {
                            *seconds = f64::from(micros) / 1e6;
                        }
                    }
                }
                Ok(reply)
            }
            (Some(worker), Link::SlowReads(millis)) => {
                if matches!(request.call, Some(Call::Read(_))) {
                    tokio::time::sleep(Duration::from_millis(millis)).await;
                }
                Ok(worker.answer(request).await)
            }
            (Some(worker), Link::Busy) => {
                let mut reply = worker.answer(request).await;
                match &mut reply.reply {
                    Some(Reply::Room(room)) => room.utilization = Some(1.0),
                    Some(Reply::Stock(stock)) => stock.utilization = Some(1.0),
                    _ => {}
                }
                Ok(reply)
            }
            (Some(worker), Link::StillBuilding) => {
                let mut reply = worker.answer(request).await;
                if let Some(Reply::Stock(stock)) = &mut reply.reply {
                    (stock.collections.iter_mut()).for_each(|it| it.is_outdated = true);
                }
                Ok(reply)
            }
            (_, Link::Silent) => std::future::pending().await,
            (Some(worker), Link::Up | Link::LosesTrials) => Ok(worker.answer(request).await),
            (Some(worker), Link::LosesReplies) => {
                worker.answer(request).await;
                Err(CallError::Unanswered("reset".into()))
            }
        }
    }
}
