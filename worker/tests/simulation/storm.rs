//! The blows that fall on a cluster, beside the plan's steady rates of small faults.

use std::{sync::Arc, time::Duration};

use sheaf_worker::LEASE;
use tokio::time::sleep;

use crate::{
    clients::{self, Client},
    dice::{self, chance, millis, one_of},
    executor::{self, Pid, WORLD, now},
    plan::Climate,
    tally::Event,
    trace::{count, note},
    world::{Cut, Fate, Harm, Life, Outage, Process, World},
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
    /// The primary is exiled, and the youngest member does the upkeep while the next primary hears
    /// nothing. That one may then learn of the change from a checkpoint alone.
    Coup,
}

impl Blow {
    pub fn of(climate: Climate) -> &'static [Self] {
        use Blow::*;
        match climate {
            Climate::Planned => &[Move, Stop],
            Climate::OneDown => &[Move, Stop, Crash, Crash, LoseStore],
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
    pub fn victim(&self) -> Option<Arc<Process>> {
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
            let requests = one_of([Fate::Fail, Fate::Hang, Fate::Dawdle]);
            self.weather.lock().outages.push(Outage {
                of,
                requests,
                until,
            });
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
            Blow::Coup => executor::spawn(WORLD, self.clone().coup(until)),
        }
    }

    async fn coup(self: Arc<Self>, until: Duration) {
        let [primary, heir, .., youngest] = &self.members()[..] else {
            return;
        };
        let latency = Duration::from_millis(self.plan.store.latency_millis);
        let blind = latency * dice::within(40..=80) as u32;
        for (from, victim, harm, until) in [
            (None, primary, Harm::Refuses, until),
            (Some(youngest.pid), heir, Harm::LosesPushes, now() + blind),
        ] {
            let (mut weather, to) = (self.weather.lock(), Some(victim.pid));
            weather.cuts.push(Cut {
                from,
                to,
                harm,
                until,
            });
            weather.outages.push(Outage {
                of: to,
                requests: Fate::Hang,
                until,
            });
        }
        // This write finds that the primary has gone.
        let (world, via) = (self.clone(), youngest.clone());
        executor::spawn(WORLD, Client { world, via }.write_something());
        sleep(blind / 5).await;
        drop(youngest.run(async |worker| worker.tidy().await, false));
        sleep(blind).await;
        clients::rush(&self, LEASE / 2);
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
}
