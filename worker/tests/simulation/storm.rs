//! The blows that fall on a cluster, beside the plan's steady rates of small faults.

use std::{sync::Arc, time::Duration};

use sheaf_worker::{LEASE, Worker};
use tokio::time::sleep;

use crate::{
    clients,
    dice::{self, chance, millis, one_of},
    executor::{self, Pid, WORLD, now},
    operator::eventually,
    plan::Climate,
    tally::Event,
    trace::{count, judge, note},
    world::{Cut, Harm, Life, Outage, Process, World},
};

#[derive(Clone, Copy, Debug)]
pub enum Blow {
    Move,
    Stop,
    Crash,
    CrashAll,
    Stall,
    /// Another process starts in the name of one that lives on.
    Replace,
    /// A worker does the upkeep, whether it is the primary or not.
    Tidy,
    LoseStore,
    LoseStoreEverywhere,
    /// One worker cannot call another.
    Sever,
    /// Nobody can call a worker; perhaps it can call nobody.
    Isolate,
    /// The same, and it loses the store: nothing can tell it that the log has gone on.
    Exile,
    /// The primary is exiled, pushes are lost, and the youngest member does the upkeep. So the
    /// next primary may learn of all that from a checkpoint alone.
    Coup,
}

impl Blow {
    pub fn of(climate: Climate) -> &'static [Self] {
        use Blow::*;
        match climate {
            Climate::Planned => &[Move, Stop],
            Climate::OneDown => &[Move, Stop, Crash, Crash],
            Climate::Wild => &[
                Move,
                Stop,
                Crash,
                CrashAll,
                Stall,
                Replace,
                Tidy,
                LoseStore,
                LoseStoreEverywhere,
                Sever,
                Isolate,
                Exile,
                Coup,
            ],
        }
    }
}

impl World {
    pub fn is_stormy(&self) -> bool {
        self.weather.lock().stormy
    }

    /// Deals blows that overlap, and restarts what dies, until `end`.
    pub async fn rage(self: &Arc<Self>, end: Duration) {
        executor::spawn(WORLD, self.clone().supervise());
        while now() < end {
            // Blows come in bursts, so that one falls in the recovery from another.
            let gap = if chance(0.4) {
                300
            } else {
                self.plan.blow_gap_millis
            };
            sleep(Duration::from_millis(dice::within(1..=gap))).await;
            if let Some(victim) = self.victim() {
                self.strike(dice::weighted(&self.plan.blows).unwrap(), victim);
            }
            if chance(0.2) {
                clients::rush(self, LEASE);
            }
        }
    }

    async fn supervise(self: Arc<Self>) {
        while self.is_stormy() {
            self.start_missing(&Vec::from_iter(dice::pick(&self.names())));
            if self.layout().is_none() {
                self.propose_soon();
            }
            sleep(millis(100..=1_500)).await;
        }
    }

    /// Any process, but most often the primary.
    fn victim(&self) -> Option<Arc<Process>> {
        let primary = self.members().into_iter().next().filter(|_| chance(0.3));
        primary.or_else(|| dice::pick(&self.living()))
    }

    /// Those that live, oldest first.
    fn members(&self) -> Vec<Arc<Process>> {
        let members = self.history.lock().model.members.clone();
        let hosts = members
            .iter()
            .filter_map(|member| self.host(&member.address));
        hosts.filter(|host| host.is_alive()).collect()
    }

    fn strike(self: &Arc<Self>, blow: Blow, victim: Arc<Process>) {
        let (pid, until) = (victim.pid, now() + millis(300..=15_000));
        let harm = one_of([
            Harm::Refuses,
            Harm::Refuses,
            Harm::Silences,
            Harm::LosesReplies,
            Harm::LosesPushes,
        ]);
        note!("{blow:?} {pid}; any cut {harm:?}, until {until:.3?}");
        let cut = |from: Option<Pid>, to: Option<Pid>, harm| {
            let cut = Cut {
                from,
                to,
                harm,
                until,
            };
            self.weather.lock().cuts.push(cut);
        };
        let lose_store = |of: Option<Pid>| {
            let hangs = chance(0.5);
            self.weather
                .lock()
                .outages
                .push(Outage { of, hangs, until });
        };
        match blow {
            Blow::Move => self.propose_soon(),
            Blow::Stop => {
                let world = self.clone();
                executor::spawn(WORLD, async move { world.stop(&victim).await });
            }
            Blow::Crash => self.crash(pid),
            Blow::CrashAll => self.living().iter().for_each(|it| self.crash(it.pid)),
            Blow::Stall => self.stall(pid),
            Blow::Replace if victim.is(Life::Running) => self.replace(victim),
            Blow::Replace => {}
            Blow::Tidy => drop(victim.run(async |worker| worker.tidy().await, false)),
            Blow::LoseStore => lose_store(Some(pid)),
            Blow::LoseStoreEverywhere => lose_store(None),
            Blow::Sever => cut(dice::pick(&self.living()).map(|it| it.pid), Some(pid), harm),
            Blow::Isolate | Blow::Exile => {
                cut(None, Some(pid), harm);
                if chance(0.5) {
                    cut(Some(pid), None, harm);
                }
                if matches!(blow, Blow::Exile) {
                    lose_store(Some(pid));
                }
            }
            Blow::Coup => {
                let [primary, heir, .., youngest] = &self.members()[..] else {
                    return;
                };
                cut(None, Some(primary.pid), Harm::Refuses);
                lose_store(Some(primary.pid));
                let (from, to) = (Some(youngest.pid), Some(heir.pid));
                cut(from, to, Harm::LosesPushes);
                drop(youngest.run(keep_tidying, false));
                clients::rush(self, LEASE);
            }
        }
    }

    fn propose_soon(self: &Arc<Self>) {
        let (world, layout) = (self.clone(), self.next_layout());
        executor::spawn(WORLD, async move { drop(world.propose(layout).await) });
    }

    fn replace(self: &Arc<Self>, process: Arc<Process>) {
        count(Event::Replaced);
        *process.life.lock() = Life::Replaced;
        self.start(&process.name);
        let (world, span) = (self.clone(), millis(2_000..=20_000));
        executor::spawn(WORLD, async move {
            sleep(span).await;
            if process.is_alive() {
                world.crash(process.pid);
            }
        });
    }

    /// Deals only what the product promises to hide, as a careful operator would, until `end`.
    pub async fn maintain(self: &Arc<Self>, end: Duration) {
        while now() < end {
            sleep(millis(10..=self.plan.blow_gap_millis)).await;
            let blow = dice::weighted(&self.plan.blows).unwrap();
            if matches!(blow, Blow::Move) {
                self.move_gently().await;
                continue;
            }
            self.settle().await;
            let (victim, layout) = (self.victim().unwrap(), self.layout().unwrap());
            let holds = layout.holder(&victim.name).is_some();
            match blow {
                // Nothing hides the loss of a shard's only copy.
                _ if holds && layout.replicas() < 2 => {
                    self.move_gently().await;
                    continue;
                }
                Blow::Crash => {
                    self.catch_requests_in_flight().await;
                    self.crash(victim.pid);
                }
                _ => self.stop(&victim).await,
            }
            if holds {
                sleep(millis(10..=12_000)).await;
                self.start(&victim.name);
                self.settle().await;
            }
        }
    }

    /// Starts what the next layout needs, and proposes it, though the last move may not be over.
    pub async fn move_gently(self: &Arc<Self>) {
        let layout = self.next_layout();
        self.start_missing(&Vec::from_iter(
            layout.holders.iter().map(|it| it.worker.clone()),
        ));
        let caught_up = |process: &Arc<Process>| process.worker().unwrap().report().caught_up;
        eventually(async || match self.living().iter().all(caught_up) {
            true => Ok(()),
            false => Err("a new worker has not read the log".into()),
        })
        .await;
        self.catch_requests_in_flight().await;
        judge("progress", self.propose(layout).await);
    }

    /// Starts a rush of requests, and returns when some are under way and more will follow.
    pub async fn catch_requests_in_flight(self: &Arc<Self>) {
        let round_trip = self.plan.store.latency_millis + self.plan.network_millis;
        clients::rush(self, Duration::from_millis(16 * round_trip));
        sleep(millis(1..=2 * round_trip)).await;
    }
}

async fn keep_tidying(worker: Arc<Worker>) {
    for _ in 0..8 {
        let _ = worker.tidy().await;
        sleep(Duration::from_millis(100)).await;
    }
}
