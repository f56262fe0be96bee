//! One index, with all that surrounds its workers.

mod bucket;
mod network;
mod process;
mod store;
mod weather;

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

pub use self::{
    bucket::{Bucket, Creation},
    process::{Life, Process, SLOWEST_RATE},
    store::STORE_TIMEOUT,
    weather::{Cut, Fate, Harm, Outage, Weather},
};
use crate::{
    check::{self, objects},
    dice::{chance, millis},
    executor::{self, Pid, WORLD},
    history::History,
    plan::{Plan, Rates},
    tally::Event,
    trace::{count, judge, note},
};

pub struct World {
    pub plan: Plan,
    /// The index, and the snapshot of it, that this one is restored from. Such an index is read
    /// once, and keeps no history.
    pub origin: Option<(Arc<World>, String)>,
    pub bucket: Mutex<Bucket>,
    pub weather: Mutex<Weather>,
    pub history: Mutex<History>,
    /// The dead ones too, oldest first.
    processes: Mutex<Vec<Arc<Process>>>,
    cache: PathBuf,
}

impl World {
    pub fn new(plan: Plan, cache: PathBuf) -> Arc<Self> {
        Arc::new(Self::empty(plan, cache))
    }

    /// A new index, whose workers start from a snapshot of this one.
    pub fn offspring(self: &Arc<Self>, snapshot: &str) -> Arc<Self> {
        Arc::new(Self {
            origin: Some((self.clone(), snapshot.into())),
            ..Self::empty(self.plan.clone(), self.cache.clone())
        })
    }

    fn empty(plan: Plan, cache: PathBuf) -> Self {
        Self {
            plan,
            origin: None,
            bucket: Mutex::default(),
            weather: Mutex::default(),
            history: Mutex::default(),
            processes: Mutex::default(),
            cache,
        }
    }

    fn location(&self) -> String {
        let name = self.origin.as_ref().map_or("index", |(_, name)| name);
        format!("sim://{name}")
    }

    pub fn rates(&self) -> Rates {
        match self.weather.lock().stormy {
            true => self.plan.rates,
            false => Rates::default(),
        }
    }

    pub fn start(self: &Arc<Self>, name: &str) -> Arc<Process> {
        let processes = self.processes.lock().clone();
        // A container that restarts keeps its pod's address.
        let last = processes.iter().rfind(|process| process.name == name);
        let address =
            match last.filter(|last| !last.is_alive() && !last.has_vanished() && chance(0.3)) {
                Some(last) => last.address.clone(),
                None => format!("host-{}", processes.len() + 1),
            };
        let process = Arc::new(Process::start(self, name, address));
        self.processes.lock().push(process.clone());
        process
    }

    pub fn living(&self) -> Vec<Arc<Process>> {
        let processes = self.processes.lock();
        Vec::from_iter(processes.iter().filter(|it| it.is_alive()).cloned())
    }

    /// The process that goes by `name` now.
    pub fn bearer(&self, name: &str) -> Option<Arc<Process>> {
        let mut living = self.living().into_iter();
        living.find(|process| process.name == name && !process.is(Life::Replaced))
    }

    /// The last process to have had `address`.
    pub fn host(&self, address: &str) -> Option<Arc<Process>> {
        let processes = self.processes.lock();
        processes.iter().rfind(|it| it.address == address).cloned()
    }

    fn process(&self, pid: Pid) -> Option<Arc<Process>> {
        let processes = self.processes.lock();
        processes.iter().rfind(|it| it.pid == pid).cloned()
    }

    pub fn crash(&self, pid: Pid) {
        let life = if chance(0.3) {
            Life::Vanished
        } else {
            Life::Dead
        };
        note!("{pid} crashes: {life:?}");
        count(Event::Crash);
        self.end(&self.process(pid).unwrap(), life);
    }

    pub fn end(&self, process: &Process, how: Life) {
        if process.metric("sheaf_worker_read_retries_total") > Some(0) {
            count(Event::ReadRetried);
        }
        if process.metric("sheaf_worker_restores_total") > Some(0) {
            count(Event::Restore);
        }
        process.end(how);
    }

    pub fn stall(&self, pid: Pid) {
        let span = millis(500..=25_000);
        note!("{pid} stalls for {span:?}");
        count(Event::Stall);
        executor::stall(pid, span);
    }

    /// Ends every process. They refer to the world, which would otherwise never be freed.
    pub fn destroy(&self) {
        for process in self.living() {
            self.end(&process, Life::Dead);
        }
    }

    fn create(&self, pid: Pid, key: &str, bytes: &Bytes) -> Creation {
        let mut bucket = self.bucket.lock();
        let creation = bucket.create(key, bytes);
        note!(
            "{pid} PUT {key}: {creation:?}, {:08x}",
            crate::trace::digest(bytes)
        );
        if self.origin.is_none() {
            self.history.lock().created(&bucket, key, bytes, creation);
        }
        creation
    }

    fn delete(&self, pid: Pid, key: &str) -> bool {
        let existed = self.bucket.lock().delete(key);
        note!(
            "{pid} DELETE {key}{}",
            if existed { "" } else { ": nothing" }
        );
        if existed && self.origin.is_none() {
            judge("objects", self.history.lock().objects.deleted(key));
        }
        existed
    }

    /// A worker that fetches an older slot than before may have gone back, if only for a moment.
    fn notice_get(self: &Arc<Self>, pid: Pid, key: &str) {
        let (("log", slot), None) = (objects::parse(key), &self.origin) else {
            return;
        };
        let Some(process) = self.process(pid) else {
            return;
        };
        let mut seen = process.seen.lock();
        if slot < std::mem::replace(&mut seen.fetched_slot, slot) && slot <= seen.position {
            let (world, process) = (self.clone(), process.clone());
            executor::spawn(WORLD, async move {
                let verdict = check::workers::position(&process, &world.history.lock().model);
                judge("workers", verdict);
            });
        }
    }
}
